//! Reads other tools' profiles into the model.
