// Node's pool derives keys, one after another, while the first thread turns records into JSON.
const crypto = require('crypto');

const rounds = process.env.HALVE ? 100000 : 200000;
const records = Array.from({length: 20000}, (_, id) => ({id, name: `item ${id}`}));

function derive(left) {
  if (left) crypto.pbkdf2('secret', 'salt', rounds, 32, 'sha512', () => derive(left - 1));
  for (let i = 0; i < 8; i++) JSON.parse(JSON.stringify(records));
}

derive(8);
