// scripts/bench-peers runs this. The contenders take turns, in stretches that lie around each length of session.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { binary, start } from "../../../test/testjs/gateway.ts";
import { type Contender, langGraph, openClaw, turnpipe } from "./contenders.ts";

const sentence = "Could you check the order for the morning flight, and tell me what has changed since the last report? ";

/** Says the turns with those numbers, and returns their times in milliseconds. */
async function talk(contender: Contender, key: string, from: number, to: number): Promise<number[]> {
  const times: number[] = [];
  for (let turn = from; turn < to; turn++) {
    const began = performance.now();
    const reply = await contender.say(key, `Question ${turn}: ${sentence.repeat(2)}`.slice(0, 200));
    times.push(performance.now() - began);
    // The model's reply begins with how many messages it was sent.
    const seen = Number(/^Note (\d+):/.exec(reply ?? "")?.[1]);
    assert.ok(seen > 2 * turn, `${contender.name} sent ${seen} messages in turn ${turn}: ${reply}`);
  }
  return times;
}

/** Returns each contender's median. */
async function alternate(rounds: number, stretch: (contender: Contender, round: number) => Promise<number[]>): Promise<number[]> {
  const times = contenders.map((): number[] => []);
  for (let round = 0; round < rounds; round++) {
    for (const [i, contender] of contenders.entries()) {
      times[i]?.push(...(await stretch(contender, round)));
      await sleep(100); // for the work that follows its last reply
    }
  }
  return times.map((all) => all.sort((a, b) => a - b)[all.length >> 1] ?? Number.NaN);
}

const [, model = ""] = await start(binary, ["bench", "model"]).says(/listening on (\S+)\n/);
const contenders = [await turnpipe(model), langGraph(model, false), langGraph(model, true), await openClaw(model)];

console.error("Growing a long session in each, which also warms them up.");
for (const contender of contenders) await talk(contender, "long", 0, 475);
const long = await alternate(5, (contender, round) => talk(contender, "long", 475 + 10 * round, 485 + 10 * round));
const short = await alternate(20, async (contender, round) => (await talk(contender, `short-${round}`, 0, 8)).slice(3));
const busy = await alternate(3, async (contender, round) => {
  const began = performance.now();
  await Promise.all(Array.from({ length: 8 }, (_, i) => talk(contender, `busy-${round}-${i}`, 0, 10)));
  return [80_000 / (performance.now() - began)];
});

const figure = (value = Number.NaN): number => Number(value.toPrecision(3));
const row = (i: number): object => ({
  "ms at 10 messages": figure(short[i]),
  "x Turnpipe at 10": figure(Number(short[i]) / Number(short[0])),
  "ms at 1,000": figure(long[i]),
  "x Turnpipe at 1,000": figure(Number(long[i]) / Number(long[0])),
  "turns a second, 8 sessions": figure(busy[i]),
});
console.table(Object.fromEntries(contenders.map(({ name }, i) => [name, row(i)])));
process.exit();
