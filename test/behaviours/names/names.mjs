// Prints the JavaScript library's public names: what it exports, and the members of its classes and options.

import { createRequire } from "node:module";

const require = createRequire(new URL("../../../sdk/js/", import.meta.url));
const ts = require("typescript");

const entry = require.resolve("./dist/node.d.ts");
const program = ts.createProgram([entry], { module: ts.ModuleKind.NodeNext, lib: ["lib.es5.d.ts"], types: [] });
const checker = program.getTypeChecker();
const isOurs = (member) => member.declarations.some((d) => !program.isSourceFileDefaultLibrary(d.getSourceFile()));

for (const exported of checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(entry)))) {
  console.log(exported.name);
  for (const member of checker.getDeclaredTypeOfSymbol(exported).getProperties()) {
    if (/^[a-z]/.test(member.name) && isOurs(member)) console.log(`${exported.name}.${member.name}`);
  }
}
