// The tests share one node, and many run at the same time. Each has queues of its own.

import { after, before, describe } from "node:test";
import { connecting } from "./connecting.js";
import { consuming } from "./consuming.js";
import { following } from "./following.js";
import { programs } from "./programs.js";
import { putting } from "./putting.js";
import { startNode } from "./support.js";

describe("ramify", { concurrency: 2, timeout: 120_000 }, () => {
  let stop = () => Promise.resolve();
  before(async () => {
    stop = await startNode();
  });
  after(() => stop());

  for (const tests of [connecting, consuming, putting, following, programs]) describe(tests.name, { concurrency: tests === programs ? 4 : true }, tests);
});
