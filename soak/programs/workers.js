// V8's JIT and collector in worker threads, libuv's pool, a full stack and a child.
const { Worker, isMainThread, parentPort, workerData } = require("node:worker_threads");
const { execFileSync } = require("node:child_process");
const { once } = require("node:events");
const gzip = require("node:util").promisify(require("node:zlib").gzip);

async function work(seed) {
  let total = 0;
  for (let round = 0; round < 15; round++) {
    const rows = Array.from({ length: 5000 }, (_, i) => ({ key: (i * 7919 + seed) % 1009, text: `row ${i}` }));
    const text = JSON.stringify(rows.sort((a, b) => a.key - b.key));
    total += JSON.parse(text).length + (await gzip(text)).length;
  }
  const descend = () => descend() + 1;
  try {
    descend();
  } catch (error) {
    return `${total} ${error.name}`;
  }
}

if (isMainThread) {
  const results = [1, 2, 3].map((seed) => once(new Worker(__filename, { workerData: seed }), "message"));
  Promise.all(results).then((all) => console.log(all, execFileSync("echo", ["child"]).toString()));
} else {
  work(workerData).then((result) => parentPort.postMessage(result));
}
