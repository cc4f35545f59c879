// node load_trace.mjs ENGINE TRACE: says what the trace engine of Chrome's DevTools finds in a file.
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

globalThis.DOMRect ??= class {};
const engine = await import(pathToFileURL(`${process.argv[2]}/models/trace/trace.js`));
const model = engine.TraceModel.Model.createWithAllHandlers();
await model.parse(JSON.parse(readFileSync(process.argv[3], "utf8")).traceEvents);
const { Meta, Renderer, Flows } = model.parsedTrace().data;
const threads = [...Renderer.processes.values()].flatMap((rank) => [...rank.threads.values()]);
console.log(
    JSON.stringify({
        ranks: [...Meta.processNames.values()].map((event) => event.args.name),
        slices: threads.reduce((sum, thread) => sum + thread.entries.length, 0),
        arrows: Flows.flows.length,
    }),
);
