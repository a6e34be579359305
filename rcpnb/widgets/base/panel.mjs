// The only script that each widget carries. The rest is loaded once per page, from the shared runtime.
export default {
  // JupyterLab keeps every closed model, with its views' elements, for as long as the kernel is connected.
  // The second change drops the model's record of what the first replaced.
  initialize: ({ model }) => () => [{ markup: "", data: {} }, { state: {} }].forEach((emptied) => model.set(emptied)),
  async render({ model, el, host }) {
    const find = () => host.getModel(model.get("runtime"));
    // When VS Code connects to a kernel again, it knows none of the earlier widgets.
    const shared = await find().catch(() => new Promise((resolve) => {
      model.on("change:runtime", resolve);
      model.send({ lacks_runtime: true });
    }).then(find));
    const loaded = (globalThis[Symbol.for("rcpnb")] ??= {});
    const runtime = (loaded[shared.get("digest")] ??=
      new Function(shared.get("script"))()(shared.get("bokehjs"), shared.get("styles")));
    return runtime.showPanel(model, el);
  },
};
