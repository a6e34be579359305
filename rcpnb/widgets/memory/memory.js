// Passes a drag over the chart, and a click on a button, to the kernel, which draws the view again.
components.memory = (element, _settings, context) => {
  const say = warner(element), ask = (order) => context.link.tell(order, say);
  element.addEventListener("rcpnb-range", ({ detail }) => ask({ kind: "range", ...detail }));
  for (const button of element.querySelectorAll("[data-asks]")) {
    const order = { kind: button.dataset.asks };
    button.onclick = () => (order.kind === "reveal" ? tellAndShow(context.link, order, say, element, "timeline") : ask(order));
  }
  return mountAll(element, context);
};
