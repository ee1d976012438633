// Users of some Socket.IO applications. Each argument is NAME=ADDRESS,ADDRESS: an application and its two servers.
// A user at each server chats and asks for surveys without a pause. Each line of input is an order, and is answered with "done".
// The process fails when a survey has a wrong result and no error.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { io } from "socket.io-client";

class Application {
  paused = false;
  // While a server has no Redis, it is rightly left out of the other's surveys.
  mayBePartial = false;

  constructor(argument) {
    const [name, addresses] = argument.split("=");
    this.name = name;
    this.users = addresses.split(",").map((address) => io(`http://${address}`, { transports: ["websocket"], reconnectionDelay: 50 }));
    for (const user of this.users) {
      user.on("name", (answer) => answer(user.id));
      user.on("disconnect", () => assert.fail(`a server of ${name} has ended`));
    }
  }

  async start() {
    await Promise.all(this.users.map((user) => user.connected || once(user, "connect")));
    assert.ok(await this.surveyIsWhole(), `the first survey of ${this.name} failed`);
    this.resume();
  }

  async surveyIsWhole() {
    const everyone = this.users.map(({ id }) => id).sort();
    const mayBePartial = this.mayBePartial;
    const results = await Promise.all(this.users.map((user) => user.emitWithAck("survey")));
    return results.every(({ error, sockets, acks }) => {
      const whole = !error && String(sockets.sort()) === String(everyone) && String(acks.sort()) === String(everyone);
      assert.ok(whole || error || mayBePartial || this.mayBePartial, `${this.name} found ${sockets} and had acks from ${acks}, of ${everyone}`);
      return whole;
    });
  }

  resume() {
    this.paused = false;
    const repeat = async (act) => {
      while (!this.paused) {
        await act();
        await sleep(25);
      }
    };
    const chat = () => this.users.forEach((user) => user.emit("say", "hello"));
    this.activity = Promise.all([repeat(chat), repeat(() => this.surveyIsWhole())]);
  }

  async pause() {
    this.paused = true;
    await this.activity;
    await this.awaitSurvey();
  }

  async awaitSurvey() {
    while (!(await this.surveyIsWhole())) {
      await sleep(25);
    }
  }

  async awaitWorking() {
    await this.awaitSurvey();
    await Promise.all(this.users.map((user) => once(user, "said")));
  }
}

const applications = process.argv.slice(2).map((argument) => new Application(argument));
const orders = {
  start: (application) => application.start(),
  work: (application) => application.awaitWorking(),
  // node-redis fails a command that meets a closing connection, with any Redis, and the classic adapter does not catch that.
  async "expect a restart of Redis"(application) {
    application.mayBePartial = true;
    if (application.name.endsWith("node-redis")) {
      await application.pause();
    }
  },
  async "work again"(application) {
    await application.awaitSurvey();
    if (application.paused) {
      application.resume();
    }
    await application.awaitWorking();
  },
};
for await (const order of createInterface({ input: process.stdin })) {
  await Promise.all(applications.map(orders[order]));
  console.log("done");
}
process.exit();
