//! Keeps both ends of a deep stack, around one [`Frame::Gap`].

use super::{Frame, Frames};

const INNER_FRAMES: usize = 896;
const OUTER_FRAMES: usize = 128;
const FIRST_OUTER: usize = INNER_FRAMES + 1;

/// All zeros is an empty one.
pub struct Excerpt {
    seen: usize,
    /// The first [`Frame::Entry`] past the inner frames, or zero. It tells which native frames lie inside them.
    next_entry: u64,
    frames: [[u64; 2]; Self::MAX_FRAMES],
}

impl Default for Excerpt {
    fn default() -> Self {
        Self { seen: 0, next_entry: 0, frames: [[0; 2]; _] }
    }
}

impl Excerpt {
    pub const MAX_FRAMES: usize = FIRST_OUTER + OUTER_FRAMES;

    pub fn clear(&mut self) {
        (self.seen, self.next_entry) = (0, 0);
    }

    /// Frames come innermost first.
    #[inline]
    pub fn push(&mut self, frame: Frame) {
        let place =
            self.seen.checked_sub(FIRST_OUTER).map_or(self.seen, |outer| FIRST_OUTER + outer % OUTER_FRAMES);
        if let Frame::Entry { stack_address } = frame
            && self.seen >= INNER_FRAMES - 1
            && self.next_entry == 0
        {
            self.next_entry = stack_address;
        }
        self.frames[place] = frame.to_words();
        self.seen += 1;
    }

    /// What was pushed. The excerpt is empty afterwards.
    pub fn take(&mut self) -> Frames<'_> {
        let seen = core::mem::take(&mut self.seen);
        let stack_address = core::mem::take(&mut self.next_entry);
        if seen > Self::MAX_FRAMES {
            if stack_address != 0 {
                self.frames[INNER_FRAMES - 1] = Frame::Entry { stack_address }.to_words();
            }
            self.frames[INNER_FRAMES] = Frame::Gap.to_words();
            self.frames[FIRST_OUTER..].rotate_left((seen - FIRST_OUTER) % OUTER_FRAMES);
        }
        Frames(&self.frames[..seen.min(Self::MAX_FRAMES)])
    }
}
