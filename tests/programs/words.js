// One hot function. Wine gives Node no usable stream for a pipe, so it writes by descriptor.
function countWords(text) {
  let words = 0;
  for (let round = 0; round < 20; round++) {
    for (let i = 1; i < text.length; i++) words += text.charCodeAt(i) === 32 && text.charCodeAt(i - 1) !== 32;
  }
  return words;
}

function countAll(text) {
  let words = 0;
  for (let i = 0; i < 40; i++) words += countWords(text);
  return words;
}

do {
  require('fs').writeSync(1, countAll('some words  here '.repeat(10000)) + '\n');
} while (process.argv[2] === 'forever');
