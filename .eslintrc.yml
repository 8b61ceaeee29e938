# For report.html's script, which tools/page.py takes out of causext.c.
root: true
extends: eslint:recommended
env:
  browser: true
  es2021: true
rules:
  eqeqeq: error
  prefer-const: error
