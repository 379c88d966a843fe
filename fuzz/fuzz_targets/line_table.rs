//! A code object's strings and `co_linetable`.

#![no_main]

use tare_symbols::code::Code;
use tare_wire::python::Text;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&[width, a, b, c, d], table)) = bytes.split_first_chunk() else { return };
    let text = Text { width, data: table };
    let code = Code::new(u32::from_le_bytes([a, b, c, d]), text, text, table);
    for offset in [0, 2, u32::from(a), 2 * table.len() as u32, u32::MAX] {
        std::hint::black_box(code.position(offset));
    }
});
