//! Checkpoints taken apart and put together by docs/checkpoints.md alone.

use std::collections::BTreeMap;

const PAGE: usize = 65536;

#[derive(Clone, Debug)]
pub struct Record {
    pub kind: String,
    pub may_be_skipped: bool,
    pub body: Vec<u8>,
}

pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    fn bytes(&mut self, count: u64) -> &'a [u8] {
        self.0.split_off(..count as usize).unwrap()
    }

    pub fn integer(&mut self) -> u64 {
        u64::from_le_bytes(self.bytes(8).try_into().unwrap())
    }

    pub fn number(&mut self) -> f64 {
        f64::from_bits(self.integer())
    }

    pub fn text(&mut self) -> String {
        let length = self.integer();
        String::from_utf8(self.bytes(length).to_vec()).unwrap()
    }

    pub fn rows(&mut self) -> BTreeMap<u64, Vec<f64>> {
        let (width, count) = (self.integer(), self.integer());
        let row = |_| (self.integer(), (0..width).map(|_| self.number()).collect());
        let rows: BTreeMap<_, _> = (0..count).map(row).collect();
        assert_eq!((rows.len() as u64, self.0.len()), (count, 0));
        rows
    }
}

pub fn take_apart(file: &[u8]) -> Vec<Record> {
    let pages = file[24..].chunks(PAGE + 4);
    let contents: Vec<u8> = pages
        .flat_map(|page| &page[..page.len() - 4])
        .copied()
        .collect();
    assert!(
        seal(1, &contents) == file,
        "the header or a checksum is not as documented"
    );
    let (mut cursor, mut records) = (Cursor(&contents), Vec::new());
    while !cursor.0.is_empty() {
        let (kind, may_be_skipped, length) =
            (cursor.text(), cursor.integer() == 1, cursor.integer());
        let body = cursor.bytes(length).to_vec();
        records.push(Record {
            kind,
            may_be_skipped,
            body,
        });
    }
    records
}

/// The rows of every table, by its name.
pub fn tables(file: &[u8]) -> BTreeMap<String, BTreeMap<u64, Vec<f64>>> {
    let records = take_apart(file)
        .into_iter()
        .filter(|record| record.kind == "table");
    let table = |record: Record| {
        let mut cursor = Cursor(&record.body);
        (cursor.text(), cursor.rows())
    };
    records.map(table).collect()
}

pub fn contents(records: &[Record]) -> Vec<u8> {
    let mut contents = Vec::new();
    for record in records {
        contents.extend((record.kind.len() as u64).to_le_bytes());
        contents.extend(record.kind.as_bytes());
        contents.extend(u64::from(record.may_be_skipped).to_le_bytes());
        contents.extend((record.body.len() as u64).to_le_bytes());
        contents.extend(&record.body);
    }
    contents
}

/// A file with these contents, and a header and checksums that are right.
pub fn seal(version: u32, contents: &[u8]) -> Vec<u8> {
    let length = 24 + contents.len() + 4 * contents.len().div_ceil(PAGE);
    let mut file = b"\x89HALOFEM".to_vec();
    file.extend(version.to_le_bytes());
    file.extend((length as u64).to_le_bytes());
    file.extend(crc32fast::hash(&file).to_le_bytes());
    let mut end = 0;
    for page in contents.chunks(PAGE) {
        end += page.len();
        file.extend(page);
        file.extend(crc32fast::hash(&contents[..end]).to_le_bytes());
    }
    file
}
