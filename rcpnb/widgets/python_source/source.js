// A click on a line of the user's code selects its events on the nearest timeline. A click on a file opens all of it.

components.source = (element, files, { link, signal }) => {
  const rows = [...element.querySelectorAll("[data-line]")], say = warner(element);
  const placeOf = (row) => `${files[row.closest("tbody").dataset.file]}, line ${row.dataset.line}`;

  function mark(row) {
    rows.forEach((each) => each.removeAttribute("aria-selected"));
    if (row) row.ariaSelected = "true";
  }

  function choose(row) {
    mark(row);
    if (!link) return askOffline(element, "timeline", { kind: "source", place: placeOf(row) });
    const order = { file: Number(row.closest("tbody").dataset.file), line: Number(row.dataset.line) };
    if (element.closest(".widget-tab-contents")) tellAndShow(link, order, say, element, "timeline");
    else link.tell(order, say); // alone, the code stays in sight, above its timeline
  }

  function unfold(file, isWhole) {
    file.classList.toggle("rcpnb-whole", isWhole);
    const button = file.querySelector(".rcpnb-unfold");
    if (button) button.textContent = isWhole ? "Show less" : button.title;
  }

  let wanted;
  function scrollToWanted() {
    const scroller = element.querySelector(".rcpnb-source");
    if (!wanted || !scroller.clientWidth) return;
    scroller.scrollTop += wanted.getBoundingClientRect().top - scroller.getBoundingClientRect().top - scroller.clientHeight / 2;
    wanted.scrollIntoView({ block: "nearest" });
    wanted = null;
  }

  function open(place) {
    wanted = rows.find((row) => placeOf(row) === place);
    mark(wanted);
    say(wanted ? "" : `${place} is not among the lines shown here.`);
    if (wanted) unfold(wanted.closest("tbody"), true);
    scrollToWanted();
  }

  for (const row of element.querySelectorAll(".rcpnb-spent")) {
    row.tabIndex = 0;
    row.dataset.lmSuppressShortcuts = "true";
    row.onclick = () => choose(row);
    row.onkeydown = (event) => event.key === "Enter" && choose(row);
  }
  for (const opener of element.querySelectorAll(".rcpnb-file, .rcpnb-skipped")) {
    const file = opener.closest("tbody");
    opener.onclick = () => unfold(file, !file.classList.contains("rcpnb-whole"));
  }
  // Links within the code need no kernel. They are caught before they reach the row.
  onLink(element, LINKS, ({ place }) => open(place), signal, true);
  element.addEventListener("rcpnb-choose", ({ detail }) => open(detail.place), { signal });
  whenShown(element, signal, scrollToWanted);
  const showAsked = () => link.get("data").line && open(link.get("data").line.place);
  link?.listen("change:data", showAsked, signal);
  if (link) showAsked();
};
