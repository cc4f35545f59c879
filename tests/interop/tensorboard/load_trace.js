// The body of a function that runs in a page of DevTools. It says what their trace engine finds in
// the events that are its argument.
const engine = await import("devtools://devtools/bundled/models/trace/trace.js");
const model = engine.TraceModel.Model.createWithAllHandlers();
await model.parse(arguments[0]);
const { Meta, Renderer, Flows } = model.parsedTrace().data;
const threads = [...Renderer.processes.values()].flatMap((rank) => [...rank.threads.values()]);
return {
    ranks: [...Meta.processNames.values()].map((event) => event.args.name),
    slices: threads.reduce((sum, thread) => sum + thread.entries.length, 0),
    arrows: Flows.flows.length,
};
