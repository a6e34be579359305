// Replaces the kernel on an offline page: it answers the same questions from the embedded events.

async function embeddedAnswers({ embedded, span, mostBars, barPixels, hostTracks, leastShare }, trackOf, counterRows, show) {
  const { marks, events, names, kernels, facts, calls, path } = await inflate(embedded).json();
  const labels = names.map((name, at) => kernels[at]?.[1] ?? name);
  let time = 0;
  const starts = marks.step.map((step) => (time += step)), ends = starts.map((start, at) => start + marks.duration[at]);
  const byRow = [], markOf = [];
  marks.row.forEach((row, at) => {
    (byRow[row] ??= []).push(at);
    if (marks.event[at] >= 0 && !counterRows.has(row)) markOf[marks.event[at]] = at;
  });
  const nameOf = (at) => events.name[marks.event[at]];
  const placeOf = (event) => ({ event, row: marks.row[markOf[event]], start: starts[markOf[event]], end: ends[markOf[event]] });
  const matcher = (search) => {
    const wanted = search.toLowerCase().replace(/…$/, "");
    const found = names.map((name, at) => [name, ...(kernels[at] ?? []).slice(1)].some((each) => each.toLowerCase().includes(wanted)));
    return (at) => !search || found[nameOf(at)] === true;
  };
  const touching = (candidates, start, end) => (candidates ?? []).filter((at) => starts[at] <= end && ends[at] >= start);
  const counted = (count) => `${count.toLocaleString("en")} event${count === 1 ? "" : "s"}`;
  const isWork = (at) => trackOf[marks.row[at]].kind !== "python";
  let selected = -1, picked = null;

  function shade(row, inside, start, end, pixels, matches) {
    const busy = new Float64Array(pixels), levels = new Uint8Array(pixels), colours = new Uint8Array(pixels);
    const scale = pixels / (end - start);
    for (const at of inside) {
      const left = (starts[at] - start) * scale, right = (ends[at] - start) * scale;
      for (let pixel = clamp(Math.floor(left), 0, pixels - 1); pixel <= right && pixel < pixels; pixel++) {
        busy[pixel] += ((Math.min(right, pixel + 1) - Math.max(left, pixel)) * marks.weight[at]) / 100;
        levels[pixel] = 1 + Math.round(254 * clamp(busy[pixel], 0, 1));
        if (matches(at) && (!colours[pixel] || left <= pixel + 0.5)) colours[pixel] = marks.colour[at];
      }
    }
    return { row, levels, colours };
  }

  function pathLevels(steps, start, end, pixels) {
    const levels = new Float64Array(pixels), x = (time) => ((time - start) * pixels) / (end - start);
    for (let at = 0, time = 0; at < steps.length && time < end; at += 2) {
      const left = x((time += steps[at])), right = x((time += steps[at + 1]));
      for (let pixel = Math.max(Math.floor(left), 0); pixel < right && pixel < pixels; pixel++) {
        levels[pixel] += 255 * (Math.min(right, pixel + 1) - Math.max(left, pixel));
      }
    }
    return levels;
  }

  function frame({ start, end, pixels, row: first, rows, search, only }) {
    const matches = picked && !search ? (at) => picked.has(marks.event[at]) : matcher(search), dense = [], drawn = [];
    for (let row = first; row < first + rows; row++) {
      const inside = touching(byRow[row], start, end).filter((at) => !only || !search || matches(at));
      if (counterRows.has(row)) {
        const tallest = new Map();
        for (const at of inside) {
          const column = Math.floor(((starts[at] - start) * pixels) / (end - start) / 2);
          if (!(marks.weight[tallest.get(column)] >= marks.weight[at])) tallest.set(column, at);
        }
        drawn.push(...tallest.values());
      } else if (inside.length > mostBars || inside.some((at) => marks.event[at] < 0)) {
        dense.push(shade(row, inside, start, end, pixels, matches));
        drawn.push(...inside.filter((at) => marks.event[at] >= 0 && marks.duration[at] * pixels >= barPixels * (end - start)));
      } else drawn.push(...inside);
    }
    const columns = {
      row: (at) => marks.row[at], start: (at) => starts[at], end: (at) => ends[at], event: (at) => marks.event[at],
      height: (at) => marks.weight[at] / 100, colour: (at) => (matches(at) ? marks.colour[at] : 0), name: nameOf,
    };
    const bars = Object.fromEntries(Object.entries(columns).map(([name, of]) => [name, drawn.map(of)]));
    const marked = path.map(([row, steps]) => ({ row, levels: pathLevels(steps, start, end, pixels) }));
    return { start, end, bars, names, labels, dense, path: marked, matches: search ? markOf.filter(matches).length : null };
  }

  function event({ event: chosen, reveal, isMatch }) {
    [selected, picked] = [chosen, null];
    if (markOf[chosen] === undefined) return show({});
    const linked = [events.call[chosen], ...events.call.flatMap((call, other) => (call === chosen ? [other] : []))];
    const links = linked.filter((other) => markOf[other] !== undefined).slice(0, 8)
      .map((other) => ({ ...placeOf(other), name: names[events.name[other]].slice(0, 60) }));
    const place = placeOf(chosen), { sections, ended } = facts[events.fact[chosen]];
    const call = events.call[chosen] < 0 ? chosen : events.call[chosen];
    const leftOut = call >= calls.first && call < calls.first + calls.count;
    const given = calls.arguments[call] ?? (leftOut ? { "Left out": "to keep this page small. Open the profile in a notebook to see them." } : {});
    const title = names[events.name[chosen]];
    show({ title, place, ended, links, isMatch, reveal: reveal && place, sections: { ...sections, Arguments: given } });
  }

  const sourceOf = (at) => Object.values(facts[events.fact[marks.event[at]]].sections)[0].Source;

  /** As `gaps.py` does. */
  function gap(row, time) {
    const queue = trackOf[row], meanwhile = {};
    let start = 0, end = span;
    for (const at of byRow.flatMap((own, other) => (trackOf[other] === queue ? own : []))) {
      if (starts[at] <= time) start = Math.max(start, ends[at]);
      else end = Math.min(end, starts[at]);
    }
    if (time < start || time >= end) return event({ event: -1 });
    for (let other = row; trackOf[other] && trackOf[other].kind !== "heading"; other++) {
      const { kind, label, detail } = trackOf[other], totals = new Map();
      for (const at of hostTracks.includes(kind) ? touching(byRow[other], start, end) : []) {
        const isMerged = marks.event[at] < 0, name = isMerged ? "(merged events)" : names[nameOf(at)];
        if (!totals.has(name)) totals.set(name, [name, 0, kind === "python" && !isMerged && sourceOf(at)]);
        totals.get(name)[1] += ((Math.min(ends[at], end) - Math.max(starts[at], start)) * marks.weight[at]) / 100;
      }
      const listed = [...totals.values()].filter(([, total]) => total >= leastShare * (end - start));
      if (listed.length) (meanwhile[`${label}, ${detail}`] ??= []).push(...listed.sort((a, b) => b[1] - a[1]));
    }
    picked = null;
    show({ range: [start, end], idle: queue.label, meanwhile });
  }

  function near({ row, start, end, search }) {
    const found = touching(byRow[row], start, end).filter((at) => marks.event[at] >= 0).filter(matcher(search));
    if (!found.length && trackOf[row]?.kind === "queue") return gap(row, (start + end) / 2);
    event({ event: marks.event[found.sort((a, b) => marks.duration[b] - marks.duration[a])[0]] });
  }

  function largestTotals(chosen) {
    const totals = new Map();
    for (const at of chosen.filter(isWork)) {
      const [count, total] = totals.get(nameOf(at)) ?? [0, 0];
      totals.set(nameOf(at), [count + 1, total + marks.duration[at]]);
    }
    const largest = [...totals].sort((a, b) => b[1][1] - a[1][1]).slice(0, 15)
      .map(([name, [count, total]]) => [labels[name], `${durationText(total)} in ${counted(count)}`]);
    const thinned = marks.event.includes(-1) ? ", without merged events" : "";
    return { [`Largest totals${thinned}`]: Object.fromEntries(largest) };
  }

  function range({ start, end, search }) {
    picked = null;
    show({ range: [start, end], sections: largestTotals(touching(markOf, start, end).filter(matcher(search))) });
  }

  function pick(what, chosen) {
    const extreme = (values, of) => chosen.reduce((best, at) => of(best, values[at]), values[chosen[0]]);
    const reveal = chosen.length && { row: extreme(marks.row, Math.min), start: extreme(starts, Math.min), end: extreme(ends, Math.max) };
    const title = `${what}: ${counted(chosen.filter(isWork).length)}`;
    picked = new Set(chosen.map((at) => marks.event[at]));
    show({ title, reveal, sections: largestTotals(chosen) });
  }

  /** `place` is worded as a click's details word it. */
  const source = ({ place }) => pick(place, markOf.filter((at) => sourceOf(at) === place));

  function kernel({ id }) {
    const chosen = markOf.filter((at) => kernels[nameOf(at)]?.[0] === id && trackOf[marks.row[at]].kind === "queue");
    pick(chosen.length ? kernels[nameOf(chosen[0])][1] : "This kernel", chosen);
  }

  function next({ search, backwards }) {
    const found = markOf.filter(matcher(search)).sort((a, b) => starts[a] - starts[b]), now = found.indexOf(markOf[selected]);
    const at = found.at(backwards ? Math.max(now, 0) - 1 : (now + 1) % found.length);
    if (at !== undefined) event({ event: marks.event[at], reveal: true, isMatch: true });
  }

  const answers = { frame, event, near, range, source, kernel, next, clear: () => event({ event: -1 }) };
  return async (question) => answers[question.kind](question);
}
