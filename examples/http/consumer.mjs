// Works on the queue priority/jobs.
/** @typedef {{body?: string, body_base64?: string, lease: string}} Message */

/**
 * @param {"get" | "settle"} verb
 * @param {object} fields
 * @returns {Promise<Message[]>}
 */
async function call(verb, fields) {
  try {
    const response = await fetch(`${process.env.RAMIFY_URL}/v1/queues/priority/jobs/${verb}`, {
      method: "POST",
      headers: { Authorization: `Bearer ${process.env.RAMIFY_TOKEN}` },
      body: JSON.stringify(fields),
    });
    if (response.ok) return (await response.json()).messages ?? [];
    console.error(await response.text());
    if (response.status < 500 && response.status !== 429 && verb === "get") process.exit(1);
  } catch (failure) {
    console.error(failure);
  }
  await new Promise((resume) => setTimeout(resume, 1000)); // A message whose ack did not count comes again.
  return [];
}

for (;;) {
  for (const message of await call("get", { max: 10 })) {
    console.log(message.body ?? message.body_base64);
    await call("settle", { ack: [message.lease] });
  }
}
