// Stands in for NVRTC. Each source must pass the real one for sm_80 and sm_90, and is then compiled for the host.
// The "image" is the path of that library.
//
// REAL_NVRTC, SHIM and CACHE are paths that the build defines.

#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <future>
#include <sstream>
#include <string>
#include <vector>

namespace {

constexpr int SUCCESS = 0, COMPILATION_FAILED = 6;

struct Program {
    std::string source, image, log;
};

template <class... Types>
int real(const char* name, Types... arguments) {
    static void* library = dlopen(REAL_NVRTC, RTLD_NOW);
    return ((int (*)(Types...))dlsym(library, name))(arguments...);
}

std::string fetch(void* program, const std::string& what) {
    size_t size = 0;
    real(("nvrtcGet" + what + "Size").c_str(), program, &size);
    std::string text(size, '\0');
    real(("nvrtcGet" + what).c_str(), program, text.data());
    return text;
}

// Its image is the PTX, which is empty on failure.
Program compile_really(const std::string& source, std::vector<const char*> options, const char* target) {
    for (const char*& option : options) {
        if (std::strstr(option, "--gpu-architecture")) option = target;
    }
    void* program = nullptr;
    real("nvrtcCreateProgram", &program, source.c_str(), "halofem.cu", 0, nullptr, nullptr);
    const bool is_compiled = real("nvrtcCompileProgram", program, int(options.size()), options.data()) == SUCCESS;
    Program outcome = {{}, is_compiled && !fetch(program, "CUBIN").empty() ? fetch(program, "PTX") : "", fetch(program, "ProgramLog")};
    real("nvrtcDestroyProgram", &program);
    return outcome;
}

std::string exports_of(const std::string& ptx) {
    std::string exports;
    for (size_t at = 0; (at = ptx.find(".entry ", at)) != std::string::npos;) {
        at += std::strlen(".entry ");
        exports += "EXPORT_KERNEL(" + ptx.substr(at, ptx.find('(', at) - at) + ")\n";
    }
    return exports;
}

int give(const std::string& text, char* to) {
    std::memcpy(to, text.c_str(), text.size() + 1);
    return SUCCESS;
}

int give_size(const std::string& text, size_t* size) {
    *size = text.size() + 1;
    return SUCCESS;
}

}  // namespace

extern "C" {

int nvrtcVersion(int* major, int* minor) { return real("nvrtcVersion", major, minor); }
int nvrtcGetNumSupportedArchs(int* count) { return real("nvrtcGetNumSupportedArchs", count); }
int nvrtcGetSupportedArchs(int* list) { return real("nvrtcGetSupportedArchs", list); }

int nvrtcCreateProgram(Program** program, const char* source, const char*, int, const char* const*, const char* const*) {
    *program = new Program{source, {}, {}};
    return SUCCESS;
}

int nvrtcDestroyProgram(Program** program) {
    delete *program;
    return SUCCESS;
}

int nvrtcCompileProgram(Program* program, int count, const char* const* list) {
    const std::string name = CACHE "/" + std::to_string(std::hash<std::string>()(program->source));
    program->image = name + ".so";
    if (access(program->image.c_str(), R_OK) == 0) return SUCCESS;

    const std::vector<const char*> options(list, list + count);
    auto older = std::async(std::launch::async, compile_really, program->source, options, "--gpu-architecture=sm_80");
    const Program outcomes[] = {compile_really(program->source, options, "--gpu-architecture=sm_90"), older.get()};
    for (const Program& outcome : outcomes) {
        program->log = outcome.log;
        if (outcome.image.empty()) return COMPILATION_FAILED;
    }

    // Other ranks may be making the same library.
    const std::string own = name + "-" + std::to_string(gettid());
    std::ofstream(own + ".cu") << program->source << exports_of(outcomes[0].image);
    const std::string command = "c++ -std=c++17 -O0 -fPIC -shared -nostdlib -include '" SHIM "' -x c++ '" + own + ".cu' -o '" +
                                own + ".so' -lm && mv '" + own + ".cu' '" + name + ".cu' && mv '" + own + ".so' '" + program->image + "'";
    program->log = "the host's compiler refused " + own + ".cu";
    return std::system(command.c_str()) == 0 ? SUCCESS : COMPILATION_FAILED;
}

int nvrtcGetCUBINSize(Program* program, size_t* size) { return give_size(program->image, size); }
int nvrtcGetCUBIN(Program* program, char* to) { return give(program->image, to); }
int nvrtcGetPTXSize(Program* program, size_t* size) { return give_size(program->image, size); }
int nvrtcGetPTX(Program* program, char* to) { return give(program->image, to); }
int nvrtcGetProgramLogSize(Program* program, size_t* size) { return give_size(program->log, size); }
int nvrtcGetProgramLog(Program* program, char* to) { return give(program->log, to); }
}
