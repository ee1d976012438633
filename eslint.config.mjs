// The rules for all JavaScript but the library, which has stricter ones and brings the tools: run sdk/js/node_modules/.bin/eslint.

import { createRequire } from "node:module";

const js = createRequire(new URL("sdk/js/", import.meta.url))("@eslint/js");

export default [
  js.configs.recommended,
  // Programs for Node may use what the Node that runs the linter has.
  { languageOptions: { globals: Object.fromEntries(Object.getOwnPropertyNames(globalThis).map((name) => [name, "readonly"])) } },
  // tsc checks the names in the scripts of pages.
  { files: ["**/web/**"], rules: { "no-undef": "off" } },
];
