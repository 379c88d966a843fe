//! What was found out about one stack, in a form that a signal handler can fill and a record can carry.

/// Of one statement, and of any other text.
pub(super) const MOST_STATEMENT_BYTES: usize = 2048;
const MOST_TEXT_BYTES: usize = 300;
const ROOM: usize = 4096;
/// The fact, and the length of what follows.
const HEAD: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fact {
    Method,
    Path,
    Route,
    /// A route that may lack the prefix at which its router is mounted.
    RouteEnd,
    /// The name of a Celery task.
    Job,
    /// With `?` for each value.
    Statement,
    Template,
    TemplateLine,
    /// How many Python frames the template's line has called.
    TemplateDepth,
    /// A name, or a socket's path.
    Host,
    Port,
    Descriptor,
    /// The number of the request in its process, where requests are counted.
    Serial,
    /// The tasks that wait for this work.
    Waiter,
    /// The one that a pool's thread is to complete. It is followed, and never noted.
    Future,
}

/// All zeros is an empty one.
pub struct Notes {
    length: usize,
    facts: u32,
    bytes: [u8; ROOM],
}

impl Default for Notes {
    fn default() -> Self {
        Self { length: 0, facts: 0, bytes: [0; ROOM] }
    }
}

impl Notes {
    pub fn clear(&mut self) {
        (self.length, self.facts) = (0, 0);
    }

    pub fn has(&self, fact: Fact) -> bool {
        self.facts >> fact as u32 & 1 == 1
    }

    pub fn bytes(&self) -> &[u8] {
        self.bytes.get(..self.length).unwrap_or_default()
    }

    /// `write` fills the start of the room that it is given, and says how much. Only the first note of a fact counts.
    pub(super) fn put_with(&mut self, fact: Fact, write: impl FnOnce(&mut [u8]) -> usize) -> Option<()> {
        (!self.has(fact)).then_some(())?;
        let most = if fact == Fact::Statement { MOST_STATEMENT_BYTES } else { MOST_TEXT_BYTES };
        let (head, room) = self.bytes.get_mut(self.length..)?.split_first_chunk_mut::<HEAD>()?;
        let room = room.get_mut(..most)?;
        let length = write(room).min(most);
        *head = [fact as u8, length as u8, (length >> 8) as u8];
        (self.length, self.facts) = (self.length + HEAD + length, self.facts | 1 << fact as u32);
        Some(())
    }

    pub fn put(&mut self, fact: Fact, bytes: impl IntoIterator<Item = u8>) -> Option<()> {
        self.put_with(fact, |room| room.iter_mut().zip(bytes).map(|(cell, byte)| *cell = byte).count())
    }

    pub fn put_number(&mut self, fact: Fact, number: u64) -> Option<()> {
        self.put(fact, number.to_le_bytes())
    }
}

/// The bytes of some [`Notes`], one after the other. They may be garbage.
#[derive(Clone, Copy)]
pub struct Noted<'a>(pub &'a [u8]);

impl<'a> Noted<'a> {
    pub fn get(self, fact: Fact) -> Option<&'a [u8]> {
        let mut rest = self.0;
        loop {
            let (&[found, low, high], after) = rest.split_first_chunk()?;
            let (value, after) = after.split_at_checked(u16::from_le_bytes([low, high]).into())?;
            if found == fact as u8 {
                return Some(value);
            }
            rest = after;
        }
    }

    pub fn numbers(self, fact: Fact) -> impl Iterator<Item = u64> + use<'a> {
        self.get(fact).unwrap_or_default().as_chunks().0.iter().map(|&bytes| u64::from_le_bytes(bytes))
    }

    pub fn number(self, fact: Fact) -> Option<u64> {
        self.numbers(fact).next()
    }
}
