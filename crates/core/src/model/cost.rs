//! Amounts of the metrics.

use std::borrow::Borrow;
use std::fmt;
use std::iter::Sum;
use std::ops::{AddAssign, Index, IndexMut};

use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Metric;

/// The first metrics of the table, which are all that most rows have.
const COMMON: usize = Metric::Wait as usize + 1;
const RARE: usize = Metric::ALL.len() - COMMON;

/// An amount of each metric. Costs are most of a profile's memory, so the rare metrics take room only where they occur.
#[derive(Clone, Default)]
pub struct Cost {
    common: [u64; COMMON],
    rare: Option<Box<[u64; RARE]>>,
}

impl Cost {
    /// This much of a metric, and so of the one that includes it.
    pub fn of(metric: Metric, amount: u64) -> Self {
        Self::default().with(metric, amount)
    }

    /// CPU time, and the number of samples that it rests on.
    pub fn sampled(samples: u64, cpu_ns: u64) -> Self {
        Self::of(Metric::Cpu, cpu_ns).with(Metric::Samples, samples)
    }

    pub fn with(mut self, metric: Metric, amount: u64) -> Self {
        for metric in [metric].into_iter().chain(metric.part_of()).filter(|_| amount > 0) {
            self[metric] = self[metric].saturating_add(amount);
        }
        self
    }

    pub fn is_zero(&self) -> bool {
        *self == Self::default()
    }

    /// The amounts that are not zero.
    pub fn iter(&self) -> impl Iterator<Item = (Metric, u64)> {
        let amounts = self.common.iter().chain(self.rare.iter().flat_map(|rare| rare.iter()));
        Metric::ALL.into_iter().zip(amounts.copied()).filter(|&(_, amount)| amount > 0)
    }

    fn rare(&self) -> &[u64; RARE] {
        self.rare.as_deref().unwrap_or(&[0; RARE])
    }

    /// What no other metric includes of this one: waiting, less that for the GIL.
    pub fn exclusive(&self, metric: Metric) -> u64 {
        let parts = Metric::ALL.into_iter().filter(|part| part.part_of() == Some(metric));
        parts.fold(self[metric], |rest, part| rest.saturating_sub(self[part]))
    }

    pub fn cpu_s(&self) -> f64 {
        self[Metric::Cpu] as f64 / 1e9
    }

    pub fn wait_s(&self) -> f64 {
        self[Metric::Wait] as f64 / 1e9
    }

    pub fn io(&self) -> Io {
        let [reads, writes, seeks, read_bytes, written_bytes] = Metric::IO.map(|metric| self[metric]);
        Io { reads, writes, seeks, read_bytes, written_bytes }
    }
}

impl Index<Metric> for Cost {
    type Output = u64;

    fn index(&self, metric: Metric) -> &u64 {
        let at = metric as usize;
        if at < COMMON { &self.common[at] } else { &self.rare()[at - COMMON] }
    }
}

impl IndexMut<Metric> for Cost {
    fn index_mut(&mut self, metric: Metric) -> &mut u64 {
        let at = metric as usize;
        if at < COMMON { &mut self.common[at] } else { &mut self.rare.get_or_insert_default()[at - COMMON] }
    }
}

impl PartialEq for Cost {
    fn eq(&self, other: &Self) -> bool {
        self.common == other.common && (self.rare == other.rare || self.rare() == other.rare())
    }
}

impl Eq for Cost {}

// Sums saturate, since a damaged file may hold any number.
impl<C: Borrow<Self>> AddAssign<C> for Cost {
    fn add_assign(&mut self, other: C) {
        let add = |sums: &mut [u64], more: &[u64]| {
            sums.iter_mut().zip(more).for_each(|(sum, &more)| *sum = sum.saturating_add(more));
        };
        let Self { common, rare } = other.borrow();
        add(&mut self.common, common);
        if let Some(rare) = rare {
            add(&mut **self.rare.get_or_insert_default(), &**rare);
        }
    }
}

impl<C: Borrow<Self>> Sum<C> for Cost {
    fn sum<I: Iterator<Item = C>>(costs: I) -> Self {
        let mut sum = Self::default();
        costs.for_each(|cost| sum += cost);
        sum
    }
}

impl fmt::Debug for Cost {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_map().entries(self.iter()).finish()
    }
}

impl Serialize for Cost {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter().map(|(metric, amount)| (metric.name(), amount)))
    }
}

impl<'de> Deserialize<'de> for Cost {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Amounts;

        impl<'de> Visitor<'de> for Amounts {
            type Value = Cost;

            fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str("amounts by metric")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Cost, A::Error> {
                let mut cost = Cost::default();
                while let Some(name) = map.next_key::<&str>()? {
                    match Metric::named(name) {
                        Some(metric) => cost[metric] = map.next_value()?,
                        None => drop(map.next_value::<IgnoredAny>()?),
                    }
                }
                Ok(cost)
            }
        }
        deserializer.deserialize_map(Amounts)
    }
}

/// The I/O of a file, or of a whole process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Io {
    pub reads: u64,
    pub writes: u64,
    pub seeks: u64,
    pub read_bytes: u64,
    pub written_bytes: u64,
}

impl From<Io> for Cost {
    fn from(Io { reads, writes, seeks, read_bytes, written_bytes }: Io) -> Self {
        let amounts = Metric::IO.into_iter().zip([reads, writes, seeks, read_bytes, written_bytes]);
        amounts.fold(Self::default(), |cost, (metric, amount)| cost.with(metric, amount))
    }
}

impl AddAssign for Io {
    fn add_assign(&mut self, other: Self) {
        let mut sum = Cost::from(*self);
        sum += Cost::from(other);
        *self = sum.io();
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn a_cost_behaves_as_a_full_row_of_amounts() {
        let mut rng = SmallRng::seed_from_u64(0);
        for _ in 0..500 {
            let rows: Vec<[u64; Metric::ALL.len()]> = (0..rng.random_range(0..4))
                .map(|_| Metric::ALL.map(|_| if rng.random_bool(0.05) { rng.random_range(1..9) } else { 0 }))
                .collect();
            let cost = |row: &[u64; Metric::ALL.len()]| {
                let mut cost = Cost::default();
                let amounts = Metric::ALL.into_iter().zip(*row).filter(|&(_, amount)| amount > 0);
                amounts.for_each(|(metric, amount)| cost[metric] = amount);
                cost
            };
            let sum: Cost = rows.iter().map(cost).sum();
            let expected = Metric::ALL.map(|metric| rows.iter().map(|row| row[metric as usize]).sum::<u64>());
            assert_eq!(Metric::ALL.map(|metric| sum[metric]), expected);
            assert!(sum.iter().eq(Metric::ALL.into_iter().zip(expected).filter(|&(_, amount)| amount > 0)));
            assert_eq!(serde_json::from_str::<Cost>(&serde_json::to_string(&sum).unwrap()).unwrap(), sum);
        }
    }

    #[test]
    fn a_rare_amount_that_was_taken_away_leaves_no_trace() {
        let mut cost = Cost::of(Metric::Reads, 3);
        assert!(!cost.is_zero());
        cost[Metric::Reads] = 0;
        assert!(cost.is_zero());
    }
}
