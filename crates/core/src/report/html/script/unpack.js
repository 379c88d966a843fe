// Reads what pack.rs wrote.

async function inflate(base64) {
  let bytes = Uint8Array.fromBase64?.(base64);
  if (!bytes) {
    const binary = atob(base64);
    bytes = new Uint8Array(binary.length);
    for (let at = 0; at < bytes.length; at++) bytes[at] = binary.charCodeAt(at);
  }
  const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

/** The header, with `columns` turned into arrays of numbers by name. */
async function unpack() {
  const bytes = await inflate(byId("data").textContent);
  let at = bytes.indexOf(0);
  const { header, shapes } = JSON.parse(new TextDecoder().decode(bytes.subarray(0, at++)));
  header.columns = {};
  for (const [name, length, width] of shapes) {
    const column = width < 4 ? new Int32Array(length) : new Float64Array(length);
    for (let plane = 0, scale = 1; plane < width; plane++, scale *= 256, at += length) {
      for (let row = 0; row < length; row++) column[row] += scale * bytes[at + row];
    }
    header.columns[name] = column;
  }
  return header;
}
