//! Follows the keywords of a file, and files their data lines in a deck.

use nalgebra::Isometry3;

use super::data_lines::{self, ElementLines};
use super::deck::{Deck, Definition, Instance, Item, Scope, SetKind};
use super::fault::{Fault, Parsed, Place};
use super::fields::{self, excerpt};
use super::keyword::Keyword;

const WRITE_IT_OUT: &str = "list every node and element, in Cartesian coordinates";

#[derive(Clone, Copy, Default, PartialEq)]
enum Level {
    #[default]
    Top,
    Part,
    Assembly,
    Instance,
}

/// What the data lines under the last keyword mean.
#[derive(Default)]
enum Block {
    #[default]
    BeforeFirst,
    Skipped,
    Heading,
    WithoutData,
    Nodes(Option<Definition>),
    Elements(ElementLines, Option<Definition>),
    Members(Definition),
    Ranges(Definition),
    /// And whether it has a line of commas alone.
    Surface(Definition, bool),
    Motion {
        is_first: bool,
    },
    /// `*System` without data is the global system, and harmless.
    System(Place),
}

#[derive(Default)]
pub(super) struct Reader {
    deck: Deck,
    level: Level,
    block: Block,
    /// The part or instance that is open.
    inner: Scope,
    /// The heading says so.
    is_from_meshio: bool,
}

impl Reader {
    pub fn has_started(&self) -> bool {
        !matches!(self.block, Block::BeforeFirst)
    }

    /// Returns whether the data of this keyword are wanted.
    pub fn keyword(&mut self, keyword: &Keyword) -> Parsed<bool> {
        self.close_block(false)?;
        self.block = match &*keyword.name {
            "HEADING" => Block::Heading,
            "NODE" => nodes(keyword)?,
            "ELEMENT" => elements(keyword, self.is_from_meshio)?,
            "NSET" => set(keyword, SetKind::Nodes)?,
            "ELSET" => set(keyword, SetKind::Elements)?,
            "SURFACE" => surface(keyword)?,
            "PART" | "ENDPART" | "ASSEMBLY" | "ENDASSEMBLY" | "INSTANCE" | "ENDINSTANCE" => {
                self.change_level(keyword)?
            }
            "SYSTEM" => Block::System(keyword.place),
            name @ ("NGEN"
            | "NFILL"
            | "NCOPY"
            | "NMAP"
            | "ELGEN"
            | "ELCOPY"
            | "IMPORT"
            | "IMPERFECTION"
            | "SYMMETRICMODELGENERATION"
            | "PARAMETERSHAPEVARIATION") => {
                return Err(keyword.place.unsupported(format!("*{name}"), WRITE_IT_OUT));
            }
            _ => Block::Skipped,
        };
        Ok(!matches!(self.block, Block::Skipped | Block::Heading))
    }

    pub fn data_line(&mut self, line: &[u8], place: Place, is_last_line: bool) -> Parsed<()> {
        if fields::split(line).next().is_none() {
            if let Block::Surface(_, has_empty_line) = &mut self.block {
                *has_empty_line = true;
            }
            return Ok(());
        }
        let scope = match self.level {
            Level::Top | Level::Assembly => &mut self.deck.top,
            Level::Part | Level::Instance => &mut self.inner,
        };
        match &mut self.block {
            Block::BeforeFirst | Block::Skipped => {}
            Block::Heading => self.is_from_meshio |= line.starts_with(b"written by meshio"),
            Block::WithoutData => return Err(place.malformed("a keyword", excerpt(line))),
            Block::System(keyword) => return Err(keyword.unsupported("*SYSTEM", WRITE_IT_OUT)),
            Block::Nodes(set) => {
                let node = data_lines::node(line, place, is_last_line)?;
                if let Some(set) = set {
                    set.push_existing(node.id, place);
                }
                scope.nodes.push(node);
            }
            Block::Elements(lines, set) => {
                if let (Some(id), Some(set)) = (lines.read(line, place, scope)?, set) {
                    set.push_existing(id, place);
                }
            }
            Block::Members(set) => data_lines::members(line, place, set)?,
            Block::Ranges(set) => set.push(data_lines::range(line, place)?, place),
            Block::Surface(surface, _) => {
                let entry = data_lines::surface_entry(line, place, surface.kind)?;
                surface.entries.push(entry);
            }
            Block::Motion { is_first } => {
                let (motion, is_last) = data_lines::motion(line, place, *is_first)?;
                if let Some(instance) = self.deck.instances.last_mut() {
                    instance.motion = motion * instance.motion;
                }
                self.block = match is_last {
                    true => Block::WithoutData,
                    false => Block::Motion { is_first: false },
                };
            }
        }
        Ok(())
    }

    pub fn finish(mut self, end: Place) -> Parsed<Deck> {
        self.close_block(true)?;
        match self.level.closing_keyword() {
            None => Ok(self.deck),
            Some(keyword) => Err(end.truncated(keyword)),
        }
    }

    fn close_block(&mut self, is_end_of_file: bool) -> Parsed<()> {
        let definition = match std::mem::replace(&mut self.block, Block::Skipped) {
            Block::Nodes(set) => set,
            Block::Elements(lines, set) => lines.finish(is_end_of_file).map(|()| set)?,
            Block::Members(set) | Block::Ranges(set) => Some(set),
            Block::Surface(mut surface, has_empty_line) => {
                // This is how Abaqus asks for the outside of the whole model.
                if has_empty_line && surface.entries.is_empty() && surface.kind == SetKind::Surface
                {
                    surface.push(Item::AllElements, surface.place);
                }
                Some(surface)
            }
            _ => None,
        };
        match self.level {
            Level::Top | Level::Assembly => self.deck.top.definitions.extend(definition),
            Level::Part | Level::Instance => self.inner.definitions.extend(definition),
        }
        Ok(())
    }

    fn change_level(&mut self, keyword: &Keyword) -> Parsed<Block> {
        let mut block = Block::WithoutData;
        self.level = match (&*keyword.name, self.level) {
            ("PART", Level::Top) => {
                keyword.allow_only(&["NAME"])?;
                self.open_scope(keyword)?;
                Level::Part
            }
            ("ENDPART", Level::Part) => {
                self.deck.parts.push(std::mem::take(&mut self.inner));
                Level::Top
            }
            ("ASSEMBLY", Level::Top) => {
                self.deck.assembly_name = Some(keyword.label("NAME")?.unwrap_or_default());
                Level::Assembly
            }
            ("ENDASSEMBLY", Level::Assembly) => Level::Top,
            ("INSTANCE", Level::Assembly) => {
                keyword.allow_only(&["NAME", "PART"])?;
                self.open_scope(keyword)?;
                self.deck.instances.push(Instance {
                    part: keyword.required_label("PART")?,
                    motion: Isometry3::identity(),
                    scope: Scope::default(),
                });
                block = Block::Motion { is_first: true };
                Level::Instance
            }
            ("ENDINSTANCE", Level::Instance) => {
                if let Some(instance) = self.deck.instances.last_mut() {
                    instance.scope = std::mem::take(&mut self.inner);
                }
                Level::Assembly
            }
            _ => return Err(self.misplaced(keyword)),
        };
        Ok(block)
    }

    fn open_scope(&mut self, keyword: &Keyword) -> Parsed<()> {
        self.inner.name = keyword.required_label("NAME")?;
        self.inner.place = keyword.place;
        Ok(())
    }

    fn misplaced(&self, keyword: &Keyword) -> Fault {
        let expected = match (&*keyword.name, self.level) {
            ("ENDPART", Level::Top) => "*PART",
            ("ENDINSTANCE", Level::Top | Level::Assembly) => "*INSTANCE",
            (_, level) => level.closing_keyword().unwrap_or("*ASSEMBLY"),
        };
        let found = format!("*{}", keyword.name.replace("END", "END "));
        keyword.place.malformed(format!("{expected} first"), found)
    }
}

impl Level {
    fn closing_keyword(self) -> Option<&'static str> {
        match self {
            Self::Top => None,
            Self::Part => Some("*END PART"),
            Self::Assembly => Some("*END ASSEMBLY"),
            Self::Instance => Some("*END INSTANCE"),
        }
    }
}

fn implicit_set(keyword: &Keyword, parameter: &str, kind: SetKind) -> Parsed<Option<Definition>> {
    Ok(keyword.label(parameter)?.map(|name| Definition {
        is_implicit: true,
        ..Definition::new(kind, name, keyword.place)
    }))
}

fn nodes(keyword: &Keyword) -> Parsed<Block> {
    keyword.allow_only(&["NSET", "INPUT", "SYSTEM"])?;
    if let Some(system) = keyword.word("SYSTEM").filter(|system| system != "R") {
        let feature = format!("*NODE with SYSTEM={system:.20}");
        return Err(keyword.place.unsupported(feature, WRITE_IT_OUT));
    }
    implicit_set(keyword, "NSET", SetKind::Nodes).map(Block::Nodes)
}

fn elements(keyword: &Keyword, is_from_meshio: bool) -> Parsed<Block> {
    keyword.allow_only(&["TYPE", "ELSET", "INPUT"])?;
    let type_name = keyword.required_label("TYPE")?.to_ascii_uppercase();
    let lines = ElementLines::new(type_name, is_from_meshio);
    let set = implicit_set(keyword, "ELSET", SetKind::Elements)?;
    Ok(Block::Elements(lines, set))
}

fn set(keyword: &Keyword, kind: SetKind) -> Parsed<Block> {
    #[rustfmt::skip]
    const KNOWN: &[&str] = &["NSET", "ELSET", "GENERATE", "INSTANCE", "INTERNAL", "UNSORTED", "INPUT"];
    keyword.allow_only(&KNOWN[usize::from(kind == SetKind::Elements)..])?;
    let mut set = Definition::new(kind, keyword.required_label(&keyword.name)?, keyword.place);
    set.instance = keyword.label("INSTANCE")?;
    if let (SetKind::Nodes, Some(elements)) = (kind, keyword.label("ELSET")?) {
        set.push(Item::NodesOf(elements), keyword.place);
    }
    Ok(match keyword.value("GENERATE") {
        Some(_) => Block::Ranges(set),
        None => Block::Members(set),
    })
}

fn surface(keyword: &Keyword) -> Parsed<Block> {
    let unsupported = |what: &str| {
        let feature = format!("*SURFACE with {what}");
        Err((keyword.place).unsupported(feature, "list its faces or nodes"))
    };
    if let Some(operation) = ["COMBINE", "CROP"]
        .iter()
        .find(|x| keyword.value(x).is_some())
    {
        return unsupported(operation);
    }
    let name = keyword.required_label("NAME")?;
    let kind = match keyword.word("TYPE").as_deref() {
        None | Some("ELEMENT") => SetKind::Surface,
        Some("NODE") => SetKind::NodeSurface,
        Some("SEGMENTS" | "CYLINDER" | "REVOLUTION" | "USER" | "EULERIANMATERIAL") => {
            log::warn!("surface {name:?} is skipped: it is not made of nodes or faces");
            return Ok(Block::Skipped);
        }
        Some(other) => return unsupported(&format!("TYPE={other:.20}")),
    };
    let mut surface = Definition::new(kind, name, keyword.place);
    surface.instance = keyword.label("INSTANCE")?;
    Ok(Block::Surface(surface, false))
}
