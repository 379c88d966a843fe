// Lints the scripts of each kind of page as the one module that page.rs joins them into.

import { readFileSync } from "node:fs";

import js from "@eslint/js";
import { Linter } from "eslint";
import globals from "globals";

const folder = new URL("../../crates/core/src/report/html/", import.meta.url);
const read = (name) => readFileSync(new URL(name, folder), "utf8");
const groups = [...read("page.rs").matchAll(/const (\w+): &str = scripts!\(([^)]+)\)/g)];
const files = Object.fromEntries(groups.map(([, group, names]) => [group, names.match(/\w+/g)]));

/** Each problem, with the file and line that it is in. */
function lint(...groupNames) {
  const scripts = groupNames.flatMap((group) => files[group]).map((name) => [name, read(`script/${name}.js`)]);
  const places = scripts.flatMap(([name, text]) => text.split("\n").map((_, index) => `${name}.js:${index + 1}`));
  const config = [js.configs.recommended, { languageOptions: { globals: globals.browser }, rules: { eqeqeq: ["error", "smart"] } }];
  const problems = new Linter().verify(scripts.map(([, text]) => text).join("\n"), config);
  return problems.map((problem) => ({ ...problem, text: `${places[problem.line - 1]}: ${problem.message}` }));
}

const [ofProfile, ofDiff] = [lint("THEME", "FLAME", "PROFILE"), lint("THEME", "FLAME", "DIFF")];
// What the pages share is unused only if the profile's page, which has the most, does not use it either.
const isOnlySpare = ({ ruleId, text }) => ruleId === "no-unused-vars" && !text.startsWith("diff.js");
const problems = new Set([...ofProfile, ...ofDiff.filter((problem) => !isOnlySpare(problem))].map(({ text }) => text));
problems.forEach((text) => console.error(text));
process.exitCode = problems.size ? 1 : 0;
