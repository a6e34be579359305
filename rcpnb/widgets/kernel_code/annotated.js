// Links a kernel's source lines with their instructions. `data-at` is a line's number, and `data-site` its caller's.

components.annotated = (element, { places, first }, { link, signal }) => {
  const all = (selector, within = element) => [...within.querySelectorAll(selector)];
  const box = element.querySelector(".rcpnb-choices input"), kind = element.querySelector(".rcpnb-choices select");
  const panes = () => all(".rcpnb-pane").filter((pane) => !pane.closest("[data-charged]")?.hidden && !pane.hidden);
  const lineOf = (row) => (box?.checked && row.dataset.site) || row.dataset.at;
  const heat = (row) => Number(row.cells[0].dataset.heat ?? 0);
  const hottest = (rows) => rows.reduce((best, row) => (heat(row) > heat(best) ? row : best), rows[0]);
  const isListed = (line) => all("[data-at]", panes()[0]).some((row) => row.dataset.at === line);
  let chosen;

  function choose(line, clicked) {
    chosen = line;
    for (const pane of panes()) {
      const rows = all("[data-at]", pane), own = rows.filter((row) => lineOf(row) === line);
      for (const row of rows) row.classList.toggle("rcpnb-chosen", lineOf(row) === line);
      if (own.length && pane !== clicked) reveal(pane, hottest(own));
    }
    for (const details of all(".rcpnb-details [data-at]")) details.hidden = details.dataset.at !== line;
  }

  /** Scrolls the pane alone, where scrollIntoView would move the notebook too. */
  function reveal(pane, row) {
    const top = row.offsetTop - pane.scrollTop;
    if (top < 24 || top + row.offsetHeight > pane.clientHeight) pane.scrollTop = row.offsetTop - pane.clientHeight / 3;
  }

  function chooseHottest() {
    const row = panes().length && hottest(all("[data-at]", panes()[0]));
    if (row) choose(lineOf(row));
  }

  function showChoices() {
    if (box) for (const part of all("[data-charged]")) part.hidden = (part.dataset.charged === "1") !== box.checked;
    if (kind) all(".rcpnb-machine").forEach((pane, number) => (pane.hidden = number !== kind.selectedIndex));
  }

  /** A finding may name a line whose instructions are all inlined. */
  function open(place) {
    const line = places[place];
    if (box && !isListed(line)) box.click();
    choose(line);
  }

  for (const pane of all(".rcpnb-pane")) {
    Object.assign(pane, { tabIndex: 0 }).dataset.lmSuppressShortcuts = "true";
    pane.onclick = ({ target }) => {
      const row = target.closest("[data-at]");
      if (row) choose(lineOf(row), pane);
    };
    pane.onkeydown = (event) => {
      const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
      if (!step) return;
      event.preventDefault();
      const lines = [...new Set(all("[data-at]", pane).map(lineOf))];
      choose(lines[lines.indexOf(chosen) + step] ?? chosen);
    };
  }
  box?.addEventListener("change", () => (showChoices(), chooseHottest()));
  kind?.addEventListener("change", () => (showChoices(), choose(chosen)));
  showChoices();
  if (isListed(first)) choose(first);
  else chooseHottest();
  whenShown(element, signal, () => choose(chosen));
  element.addEventListener("rcpnb-choose", ({ detail }) => open(detail.place), { signal });
  const showAsked = () => link.get("data").line && open(link.get("data").line.place);
  link?.listen("change:data", showAsked, signal);
  if (link) showAsked();
};
