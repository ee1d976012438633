export { default } from "../../sdk/js/eslint.config.js";
