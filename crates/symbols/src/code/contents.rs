//! The names, constants and instructions of a code object in another process.

use tare_sys::memory::Still;
use tare_wire::python::{Interpreter, Text, Value};

/// Of tuples within tuples.
const DEEPEST: usize = 8;
const MOST_CONSTANTS: usize = 1 << 16;

#[derive(Debug, PartialEq)]
pub enum Constant {
    /// Numbers have lost their signs.
    Integer(u64),
    Float(f64),
    Text(String),
}

#[derive(Default)]
pub struct Contents {
    pub minor_version: u8,
    /// The interpreter changes their opcodes as it runs, and leaves their arguments alone.
    pub instructions: Vec<u8>,
    /// Of globals and attributes.
    pub names: Vec<String>,
    pub variables: Vec<String>,
    /// With those inside tuples.
    pub constants: Vec<Constant>,
}

impl Contents {
    /// Nothing once the object with this key, or its process, is gone.
    pub fn read(python: Interpreter, pid: u32, code: u64, key: u64) -> Option<Self> {
        let memory = &mut Still::new(pid);
        let parts = python.code_contents(memory, code)?;
        let mut constants = |tuple| {
            let mut found = Vec::new();
            gather(python, memory, tuple, DEEPEST, &mut found).map(|()| found)
        };
        let texts = |constants: Vec<Constant>| {
            let text = |constant| if let Constant::Text(text) = constant { Some(text) } else { None };
            constants.into_iter().filter_map(text).collect()
        };
        let contents = Self {
            minor_version: python.symbols().minor_version(),
            names: texts(constants(parts.names)?),
            variables: texts(constants(parts.variables)?),
            constants: constants(parts.constants)?,
            instructions: memory.live.bytes(parts.instructions)?,
        };
        (python.code_key(&mut memory.live, code)? == key).then_some(contents)
    }
}

fn gather(
    python: Interpreter,
    memory: &mut Still,
    object: u64,
    depth: usize,
    found: &mut Vec<Constant>,
) -> Option<()> {
    (found.len() < MOST_CONSTANTS).then_some(())?;
    match python.value(memory, object)? {
        Value::Integer(number) => found.push(Constant::Integer(number)),
        Value::Float(number) => found.push(Constant::Float(number.abs())),
        Value::Text(Text { width, data }) => {
            found.push(Constant::Text(super::decode(Text { width, data: &memory.live.bytes(data)? })))
        }
        Value::Tuple => {
            for index in 0..MOST_CONSTANTS as u64 {
                let Some(item) = python.element(memory, object, index) else { break };
                gather(python, memory, item, depth.checked_sub(1)?, found)?;
            }
        }
        Value::Other => {}
    }
    Some(())
}
