// Node's pool compresses two pages at a time, and the first thread then hashes each pair.
const crypto = require('crypto');
const fs = require('fs');
const util = require('util');
const gzip = util.promisify(require('zlib').gzip);

const page = fs.readFileSync('text.txt').subarray(0, 1 << 20);

async function pack() {
  for (let i = process.env.HALVE ? 1 : 2; i > 0; i--) await gzip(page, {chunkSize: 1 << 20});
}

(async () => {
  for (let round = 0; round < 8; round++) {
    await Promise.all([pack(), pack()]);
    for (let i = 0; i < 12; i++) crypto.createHash('md5').update(page).digest();
  }
})();
