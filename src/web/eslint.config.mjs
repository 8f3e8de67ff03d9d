// Names and types are left to tsc.
const rules = [
  "array-callback-return", "consistent-return", "eqeqeq", "no-constant-binary-expression", "no-dupe-else-if",
  "no-duplicate-imports", "no-empty", "no-eval", "no-fallthrough", "no-implicit-coercion", "no-param-reassign",
  "no-self-compare", "no-shadow", "no-unreachable", "no-unused-expressions", "no-unused-vars",
  "no-useless-assignment", "no-useless-escape", "no-var", "object-shorthand", "prefer-const", "prefer-template",
];
const parsesMarkup = ["innerHTML", "outerHTML", "insertAdjacentHTML"];

export default [
  {
    rules: {
      ...Object.fromEntries(rules.map((rule) => [rule, "error"])),
      "no-restricted-properties": ["error", ...parsesMarkup.map((property) => ({ property, message: "Use dom.js." }))],
    },
  },
];
