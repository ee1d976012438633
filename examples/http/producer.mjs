// Puts each argument in the queue priority/jobs.
const messages = process.argv.slice(2).map((text) => ({ body: text, props: { length: text.length } }));
const response = await fetch(`${process.env.RAMIFY_URL}/v1/queues/priority/jobs/put`, {
  method: "POST",
  headers: { Authorization: `Bearer ${process.env.RAMIFY_TOKEN}` },
  body: JSON.stringify({ messages }),
});
if (!response.ok) throw new Error(await response.text());

/** @type {{receipts: {offset: number}[]}} */
const { receipts } = await response.json();
for (const receipt of receipts) console.log(`stored at ${receipt.offset}`);
