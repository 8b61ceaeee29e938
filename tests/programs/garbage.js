// Makes trees that live long enough to be copied.
const build = depth => depth ? {left: build(depth - 1), right: build(depth - 1)} : null;
const kept = [];
for (let i = 0; i < 150; i++) kept[i % 8] = build(16);
