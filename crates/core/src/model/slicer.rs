//! Keeps the pieces of a run of any length in bounded space. Joining pieces never changes a total.
//!
//! When there are too many, slices double in width. Once they are as wide as a window's edge allows, the small pieces
//! of a row are joined across slices, so only what is rare loses its exact moment.

use super::{Piece, Series, Slices};

const NARROWEST_NS: u64 = 1_000_000;
const FEWEST_SLICES: u64 = 2048;
const MOST_PIECES: usize = 100_000;

#[derive(Clone)]
pub struct Slicer {
    /// The moment at which the profile begins. What is reported late from before it counts at its start.
    pub origin_ns: u64,
    /// Beyond one for each row.
    pub most_pieces: usize,
    width_ns: u64,
    /// Pieces are joined while their amount squared, times their length, stays below this.
    tolerance: f64,
    /// With their exact times.
    pieces: Vec<Piece>,
    /// How many there were after the last joining.
    joined: usize,
}

impl Default for Slicer {
    fn default() -> Self {
        Self {
            origin_ns: 0,
            most_pieces: MOST_PIECES,
            width_ns: NARROWEST_NS,
            tolerance: 0.0,
            pieces: Vec::new(),
            joined: 0,
        }
    }
}

impl Slicer {
    pub fn add(&mut self, piece: Piece) {
        if piece.amount > 0 {
            let [start_ns, end_ns] =
                [piece.start_ns, piece.end_ns].map(|ns| ns.saturating_sub(self.origin_ns));
            self.pieces.push(Piece { start_ns, end_ns, ..piece });
        }
        if self.pieces.len() >= self.joined + self.joined.max(MOST_PIECES) / 2 {
            self.shrink();
        }
    }

    /// For taking in pieces that are no more exact than this.
    pub fn widen_to(&mut self, width_ns: u64) {
        self.width_ns = self.width_ns.max(width_ns);
    }

    pub fn pieces_mut(&mut self) -> &mut [Piece] {
        &mut self.pieces
    }

    pub fn finish(mut self) -> Slices {
        self.shrink();
        let Self { width_ns, mut pieces, .. } = self;
        pieces.iter_mut().for_each(|piece| (piece.start_ns, piece.end_ns) = edges(piece, width_ns));
        let mut slices = Slices { width_ns, pieces };
        slices.sort();
        slices
    }

    fn shrink(&mut self) {
        self.pieces.sort_by_key(|piece| (piece.series, piece.row, piece.start_ns));
        let rows = self.pieces.chunk_by(is_same_row).count();
        let end_ns = self.pieces.iter().map(|piece| piece.end_ns).max().unwrap_or(0);
        self.join();
        while self.pieces.len() > self.most_pieces + rows {
            if self.width_ns <= end_ns / FEWEST_SLICES / 2 {
                self.width_ns *= 2;
            } else {
                self.tolerance = (2.0 * self.tolerance).max((NARROWEST_NS as f64).powi(3));
            }
            self.join();
        }
        self.joined = self.pieces.len();
    }

    fn join(&mut self) {
        let (width_ns, tolerance) = (self.width_ns, self.tolerance);
        self.pieces.dedup_by(|later, kept| {
            if !is_same_row(kept, later) {
                return false;
            }
            let (end_ns, amount) = (kept.end_ns.max(later.end_ns), kept.amount.saturating_add(later.amount));
            let length_ns = end_ns.saturating_sub(kept.start_ns);
            let is_unbroken = kept.series != Series::Entries && length_ns.abs_diff(amount) <= width_ns / 2;
            let is_small = (amount as f64).powi(2) * (length_ns as f64) < tolerance;
            let joins = is_unbroken || is_small || edges(kept, width_ns) == edges(later, width_ns);
            if joins {
                (kept.end_ns, kept.amount) = (end_ns, amount);
            }
            joins
        });
    }
}

fn is_same_row(left: &Piece, right: &Piece) -> bool {
    (left.series, left.row) == (right.series, right.row)
}

/// The nearest edges of slices, or those of the slice that holds a brief piece.
fn edges(piece: &Piece, width_ns: u64) -> (u64, u64) {
    let nearest = |time_ns: u64| (time_ns + width_ns / 2) / width_ns * width_ns;
    let (start_ns, end_ns) = (nearest(piece.start_ns), nearest(piece.end_ns));
    if start_ns < end_ns {
        return (start_ns, end_ns);
    }
    let start_ns = piece.start_ns.midpoint(piece.end_ns) / width_ns * width_ns;
    (start_ns, start_ns + width_ns)
}
