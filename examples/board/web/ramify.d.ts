// The backend serves the library as ramify.js. With npm and a bundler, you would import "ramify".
export * from "../../../sdk/js/src/browser.js";
