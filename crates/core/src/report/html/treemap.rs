//! Divides a rectangle into tiles whose areas are in proportion to some figures, and which are close to squares.

/// The shape that the layout aims at. The style sheet has the same.
const WIDTH: f64 = 200.0;
const HEIGHT: f64 = 100.0;

#[derive(Clone, Copy, Debug)]
pub struct Area {
    left: f64,
    top: f64,
    width: f64,
    height: f64,
}

pub struct Tile {
    pub area: Area,
    pub name: String,
    pub figures: String,
    /// What it says when it is pointed at.
    pub detail: String,
    pub class: &'static str,
}

impl Area {
    pub const WHOLE: Self = Self { left: 0.0, top: 0.0, width: WIDTH, height: HEIGHT };

    pub fn style(&self) -> String {
        let [left, width] = [self.left, self.width].map(|length| 100.0 * length / WIDTH);
        let [top, height] = [self.top, self.height].map(|length| 100.0 * length / HEIGHT);
        format!("left: {left:.3}%; top: {top:.3}%; width: {width:.3}%; height: {height:.3}%")
    }

    /// The figures are above zero, and the largest is first. Tiles go in rows along the shorter side.
    pub fn divided(mut self, figures: &[u64]) -> Vec<Self> {
        let mut areas = Vec::new();
        while areas.len() < figures.len() {
            let rest: Vec<f64> = figures[areas.len()..].iter().map(|&figure| figure as f64).collect();
            let (whole, side, across) =
                (rest.iter().sum::<f64>(), self.width.min(self.height), self.width.max(self.height));
            let sum = |count: usize| rest[..count].iter().sum::<f64>();
            let worst_ratio = |count: usize| {
                let thickness = across * sum(count) / whole;
                let [longest, shortest] = [rest[0], rest[count - 1]].map(|figure| side * figure / sum(count));
                (longest / thickness).max(thickness / shortest)
            };
            let count = (1..rest.len())
                .find(|&count| worst_ratio(count + 1) > worst_ratio(count))
                .unwrap_or(rest.len());
            let (thickness, is_upright, mut along) =
                (across * sum(count) / whole, self.width >= self.height, 0.0);
            for length in rest[..count].iter().map(|figure| side * figure / sum(count)) {
                areas.push(match is_upright {
                    true => Self { top: self.top + along, width: thickness, height: length, ..self },
                    false => Self { left: self.left + along, width: length, height: thickness, ..self },
                });
                along += length;
            }
            self = match is_upright {
                true => Self { left: self.left + thickness, width: self.width - thickness, ..self },
                false => Self { top: self.top + thickness, height: self.height - thickness, ..self },
            };
        }
        areas
    }
}
