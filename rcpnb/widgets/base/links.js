// Links from any view to a kernel on the timeline, or to a line in Source or Code. See `kernel_link` and `line_link`.

const LINKS = "[data-to-kernel], [data-to-line]";
/** The component that each kind of link leads to. */
const LINK_TARGETS = { line: "source", code: "annotated", kernel: "timeline" };

/** So that the keyboard reaches them. */
function prepareLinks(root) {
  for (const link of root.querySelectorAll(LINKS)) Object.assign(link, { tabIndex: 0 }).dataset.lmSuppressShortcuts = "true";
}

function onLink(root, selector, follow, signal, capture = false) {
  const handle = (event) => {
    const link = event.target.closest(selector);
    if (!link || (event.type === "keydown" && event.key !== "Enter")) return;
    event.stopPropagation();
    const { toKernel, toLine, inKernel } = link.dataset;
    if (inKernel) follow({ kind: "code", id: Number(inKernel), place: toLine });
    else follow(toLine ? { kind: "line", place: toLine } : { kind: "kernel", id: Number(toKernel) });
  };
  for (const type of ["click", "keydown"]) root.addEventListener(type, handle, { signal, capture });
}

/** Scrolls the notebook or the page, unless `target` is in sight already. */
function bringIntoSight(target) {
  const observer = new IntersectionObserver(([{ intersectionRatio, intersectionRect, boundingClientRect }]) => {
    observer.disconnect();
    if (intersectionRatio > 0.9) return;
    const isAbove = boundingClientRect.top < intersectionRect.top;
    if (!target.closest(".cell-output-ipywidget-background")) return target.scrollIntoView({ block: isAbove ? "start" : "nearest" });
    // VS Code scrolls its notebook only for a link.
    const anchor = make("a", "", target);
    anchor.href = `#${(target.id ||= `rcpnb-${Math.random().toString(36).slice(2)}`)}`;
    anchor.click();
    anchor.remove();
  });
  observer.observe(target);
}

/** For an order that opens a component. If the answer takes long, the user may have gone on, and nothing moves. */
async function tellAndShow(link, order, say, from, kind) {
  const linked = from.closest(".rcpnb-linked"), until = Date.now() + 8000;
  if (!(await link.tell(order, say))) return;
  while (linked && Date.now() < until) {
    await new Promise((resolve) => setTimeout(resolve, 100));
    const target = [...linked.querySelectorAll(`[data-rcpnb="${kind}"]`)].find((each) => each.clientWidth);
    if (target) return target.mounted?.then(() => bringIntoSight(target));
  }
}

/** The first panel in a widget of the class `rcpnb-linked` asks the kernel to follow the links of all its panels. */
function followLinksLive(panel, link, signal) {
  const say = warner(panel);
  onLink(panel, LINKS, (order) => panel.closest(".rcpnb-linked")?.querySelector(".rcpnb-live")
    .dispatchEvent(new CustomEvent("rcpnb-link", { detail: [order, say] })), signal);
  panel.addEventListener("rcpnb-link", ({ detail: [order, warn] }) => tellAndShow(link, order, warn, panel, LINK_TARGETS[order.kind]), { signal });
  link.listen("comm_live_update", () => panel.classList.add("rcpnb-gone"));
}

/** Opens the tabs around the page's component of that kind, and gives it the question. */
async function askOffline(within, kind, detail) {
  const main = within.closest("main"), ofKernel = kind === "annotated" ? `:has([data-kernel="${detail.id}"])` : "";
  const target = main.querySelector(`[data-rcpnb="${kind}"]${ofKernel}`);
  for (const page of main.querySelectorAll("section[data-title]")) {
    if (!page.hidden || !page.contains(target)) continue;
    [...page.parentElement.firstElementChild.children].find((tab) => tab.textContent === page.dataset.title).click();
  }
  await target?.mounted;
  target?.dispatchEvent(new CustomEvent("rcpnb-choose", { detail }));
  if (target) bringIntoSight(target);
}

function followLinksOffline(main) {
  main.classList.toggle("rcpnb-linked", Boolean(main.querySelector('[data-rcpnb="source"], [data-rcpnb="timeline"]')));
  onLink(main, LINKS, (detail) => askOffline(main, LINK_TARGETS[detail.kind], detail));
}
