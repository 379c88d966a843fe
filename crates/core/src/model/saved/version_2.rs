//! The profile as version 2 saved it: with regions and threads, whose names the model accepts for labels and tracks.

use serde::Deserialize;

use crate::model::{self, LabelId, REGION, TASKS, TrackKind};

#[derive(Deserialize)]
pub struct Profile(pub model::Profile);

impl From<Profile> for model::Profile {
    fn from(Profile(mut profile): Profile) -> Self {
        // An activity's region has become the number of its set of labels.
        profile.label_sets = (0..profile.labels.len() as LabelId).map(|id| vec![id]).collect();
        profile.labels.iter_mut().for_each(|label| REGION.clone_into(&mut label.key));
        profile.selected.labels.iter_mut().for_each(|glob| *glob = format!("{REGION}={glob}"));
        for track in profile.tracks.iter_mut().filter(|track| track.tid.is_none() && track.name == TASKS) {
            track.kind = TrackKind::Tasks;
        }
        profile
    }
}
