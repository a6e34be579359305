// Makes markup interactive, in a notebook or on an offline page.
// Each script sets components[kind] = async (element, settings, context). `context.signal` aborts when it is removed.

function make(tag, className, parent, text) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  if (text !== undefined) element.textContent = text;
  parent?.append(element);
  return element;
}

function fromBase64(text) {
  const letters = atob(text), bytes = new Uint8Array(letters.length);
  for (let at = 0; at < letters.length; at++) bytes[at] = letters.charCodeAt(at);
  return bytes;
}

function inflate(packed) {
  const bytes = typeof packed === "string" ? fromBase64(packed) : packed;
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}

/** Gives a function that shows a warning at the end of `element`, or takes it away if it gets no text. */
function warner(element) {
  const note = make("div", "rcpnb-note rcpnb-warning");
  return (text) => {
    if (!text) return note.remove();
    note.textContent = text;
    element.append(note);
  };
}

/** Calls `apply` each time that `element` comes into the page or out of a hidden tab. Till then it cannot scroll. */
function whenShown(element, signal, apply) {
  let wasShown = false;
  const check = () => {
    const isShown = element.clientWidth > 0;
    if (isShown && !wasShown) apply();
    wasShown = isShown;
  };
  const resized = new ResizeObserver(check);
  resized.observe(element);
  signal.addEventListener("abort", () => resized.disconnect());
  check();
}

/** Calls `apply` with the page's colours, now and whenever they change. */
function followTheme(element, signal, apply) {
  let last;
  const update = () => {
    const { color, fontFamily } = getComputedStyle(element);
    if (color + fontFamily !== last) apply({ text: color || "gray", font: fontFamily || "sans-serif" });
    last = color + fontFamily;
  };
  // JupyterLab marks the body before the new theme's style sheet has arrived.
  const observer = new MutationObserver(() => [0, 300, 1500].forEach((ms) => setTimeout(() => signal.aborted || update(), ms)));
  observer.observe(element.ownerDocument.body, { attributes: true });
  const resized = new ResizeObserver(update);
  resized.observe(element);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", update, { signal });
  signal.addEventListener("abort", () => [observer, resized].forEach((each) => each.disconnect()));
  update();
}

/** Starts the outermost components under `root`. Those that hold others start them in turn. */
function mountAll(root, context) {
  const outermost = [...root.querySelectorAll("[data-rcpnb]")].filter((element) => {
    const outer = element.parentElement.closest("[data-rcpnb]");
    return !outer || outer === root || !root.contains(outer);
  });
  const mount = async (element) => {
    try {
      const settings = element.firstElementChild;
      settings.remove();
      await components[element.dataset.rcpnb](element, JSON.parse(settings.textContent), context);
    } catch (error) {
      if (context.signal.aborted) return;
      make("div", "rcpnb-note rcpnb-error", element, `This view could not be drawn: ${error}`);
      console.error(error);
    }
  };
  prepareLinks(root);
  return Promise.all(outermost.map((element) => (element.mounted = mount(element))));
}

/** Questions to the kernel, and the state kept there. Replies reach every view of a model, hence the tag. */
function kernelLink(model, signal) {
  const tag = Math.random().toString(36).slice(2), waiting = new Map();
  let asked = 0;
  const listen = (event, listener, until = signal) => {
    model.on(event, listener);
    until.addEventListener("abort", () => model.off(event, listener), { once: true });
  };
  const gone = () => new Error("The kernel that made this view is gone. Run the cell again.");
  let alive = true;
  listen("comm_live_update", () => {
    alive = false;
    waiting.forEach(({ reject }) => reject(gone()));
    waiting.clear();
  });
  listen("msg:custom", ({ id, reply, error }) => {
    const promised = waiting.get(id);
    waiting.delete(id);
    if (error) promised?.reject(new Error(error));
    else promised?.resolve(reply);
  });
  /** `say` gets a few words for the user if the answer is slow to come. */
  function ask(question, say) {
    // VS Code does not tell a view that its kernel was restarted.
    const id = `${tag}-${asked++}`, slow = setTimeout(say, 700, "Waiting for the running cell… After a restart, run this cell again.");
    return new Promise((resolve, reject) => {
      if (!alive) throw gone();
      waiting.set(id, { resolve, reject });
      model.send({ id, question });
    }).finally(() => clearTimeout(slow));
  }
  return {
    listen,
    ask,
    /** For an order, which has no answer. `say` also gets why it failed, or no text when it is done. True if it is. */
    tell: (order, say) => ask(order, say).then(() => "", (error) => error.message).then((problem) => {
      say(problem);
      return !problem;
    }),
    get: (name) => model.get(name),
    remember(changes) {
      if (!alive) return;
      model.set("state", { ...model.get("state"), ...changes });
      model.save_changes();
    },
  };
}

/** anywidget drops every message to a model that took over 2 s to load, as one does while the machine is busy. */
async function reconnectMessages(model) {
  const own = await model.widget_manager.get_model(model.get("identity"));
  const dropsMessages = await own._handle_comm_msg({ content: { data: {} } }).then(() => false, () => true);
  if (!dropsMessages) return;
  const ipywidgetsModel = Object.getPrototypeOf(Object.getPrototypeOf(own));
  own.comm.on_msg(ipywidgetsModel._handle_comm_msg.bind(own));
  own.comm.send({ method: "request_state" });
}

function start(packedBokeh, styles) {
  if (styles) make("style", "", document.head, styles);
  let loading;
  // Evaluated against an object of our own, so that the page's Bokeh, if any, is left alone.
  // It gets no visualViewport, on which each plot would listen, and so live, for ever. discardWith listens instead.
  const bokeh = () => (loading ??= inflate(packedBokeh).text().then((source) => {
    const root = {};
    new Function("visualViewport", source).call(root, null);
    root.Bokeh.set_log_level("warn");
    return root.Bokeh;
  }));

  async function showPanel(model, element) {
    await reconnectMessages(model).catch(console.debug); // a host with other internals is left as it is
    const life = new AbortController(), link = kernelLink(model, life.signal);
    let shown;
    const show = () => {
      shown?.abort();
      shown = new AbortController();
      const { signal } = shown;
      element.style.minHeight = `${element.offsetHeight}px`; // so that the notebook does not jump
      element.innerHTML = model.get("markup");
      mountAll(element, { bokeh, link, signal }).then(() => signal.aborted || (element.style.minHeight = ""));
    };
    element.classList.add("rcpnb", "rcpnb-live");
    link.listen("change:markup", show);
    followLinksLive(element, link, life.signal);
    show();
    return () => {
      for (const each of [shown, life]) each.abort();
      shown = null;
      element.replaceChildren(); // the host keeps the element
    };
  }

  function mount(element) {
    const { signal } = new AbortController();
    // In a frame, as in marimo, the theme is that of the page around it. Charts watch the body for a change.
    if (frameElement) followTheme(frameElement, signal, () => {
      for (const each of [document.documentElement, document.body]) each.style.colorScheme = getComputedStyle(frameElement).colorScheme;
    });
    followLinksOffline(element);
    return mountAll(element, { bokeh, signal });
  }

  return { showPanel, mount };
}
