"use strict";
// Every number arrives as finished text. Users' words reach the page only as text nodes.
const { names, pairs, mistakes, hardest, isComplete, points, ...data } = JSON.parse(
  document.getElementById("data").textContent,
);
const parts = new Map(data.parts);
const SCREENFUL = data.parts[0]?.[1][0].text || mistakes?.text ? 10 : 20;
const $ = (selector, within = document) => within.querySelector(selector);
const $$ = (selector, within = document) => [...within.querySelectorAll(selector)];
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

const nameOf = (index) => make("bdi", {}, names[index]);

// Tables

function makeSortable(table) {
  const body = $("tbody:not(.total)", table);
  const headings = $$("thead th", table);
  if (!body || body.rows.length < 2) return;
  const byName = new Intl.Collator("en", { numeric: true }).compare;
  headings.forEach((heading, column) => {
    const button = make("button", { type: "button" }, ...heading.firstChild.childNodes);
    heading.firstChild.replaceWith(button);
    button.onclick = () => {
      const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      headings.forEach((each) => each.removeAttribute("aria-sort"));
      heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      closeDetails(table);
      $("#order", table.closest("section"))?.remove();
      const isNumeric = $(`td:nth-child(${column + 1})[data-value]`, body);
      const keyOf = (cell) => (isNumeric ? Number(cell.dataset.value) : cell.textContent);
      const keyed = [...body.rows].map((row) => [keyOf(row.cells[column]), row]);
      // An undefined value comes last in both directions.
      keyed.sort(([a], [b]) => (isNumeric ? isNaN(a) - isNaN(b) || sign * (a - b) : sign * byName(a, b)));
      body.append(...keyed.map(([, row]) => row));
    };
  });
}

function makeFilter(input) {
  const report = input.closest(".report");
  const showWhole = () => report.classList.add("whole");
  $(".frame", report).onscroll = showWhole;
  input.oninput = () => {
    showWhole();
    closeDetails(report);
    const rows = $$("tbody:not(.total) tr", report);
    const wanted = input.value.trim().toLowerCase();
    for (const row of rows) row.hidden = !row.cells[0].textContent.toLowerCase().includes(wanted);
    const shown = rows.filter((row) => !row.hidden).length.toLocaleString("en");
    $("output", report).value = (wanted ? `${shown} of ` : "") + counted(rows.length, "row");
  };
}

function closeDetails(within) {
  $(".details", within)?.remove();
  $("[aria-expanded=true]", within)?.setAttribute("aria-expanded", false);
}

function makeExpandable(row) {
  const button = make("button", { type: "button" }, row.cells[0].firstChild);
  button.setAttribute("aria-expanded", false);
  row.cells[0].append(button);
  button.onclick = () => {
    const wasOpen = button.getAttribute("aria-expanded") === "true";
    closeDetails(row.parentNode);
    if (wasOpen) return;
    button.setAttribute("aria-expanded", true);
    const index = Number(row.dataset.class);
    const lists = [confusions(index, 0, "Its samples were taken for"), confusions(index, 1, "Its false alarms really were")];
    const cell = make("td", { colSpan: row.cells.length }, make("div", {}, ...lists));
    row.after(make("tr", { className: "details" }, cell));
  };
}

// The confusions that have a class on one side: 0 for true, and 1 for predicted.
function confusions(index, side, title) {
  const chips = pairs
    .filter((pair) => pair[side] === index)
    .map((pair) => {
      const words = ["“", make("b", {}, nameOf(pair[1 - side])), `” (${pair[2]})`];
      const link = { className: "chip", href: `#cell=${pair[0]},${pair[1]}` };
      return make(mistakes ? "a" : "span", link, ...words);
    });
  return make("p", {}, make("span", {}, title), ...(chips.length ? chips : ["none"]));
}

// Samples

// An entity is marked only if its very words stand at its place in the sentence.
function marked(text, entity, start) {
  const before = text.split(" ", start).map((word) => `${word} `).join("");
  if (!entity || !text.startsWith(entity, before.length)) return [text];
  return [before, make("mark", {}, entity), text.slice(before.length + entity.length)];
}

function contentOf(key, entity, start) {
  const own = parts.get(key) ?? [];
  const figures = own.map(({ text, image, title }) => {
    if (text !== undefined) return make("blockquote", { dir: "auto", tabIndex: 0 }, ...marked(text, entity, start));
    const picture = make("img", { src: image, alt: `${title ?? "Image"} of ${key}` });
    return make("figure", {}, picture, ...(title ? [make("figcaption", {}, title)] : []));
  });
  const colours = [...new Map(own.flatMap(({ classes }) => classes ?? []))].sort(([a], [b]) => a - b);
  const legend = colours.map(([index, colour]) => {
    const swatch = make("span", { className: "swatch" });
    swatch.style.background = `#${colour}`;
    return make("span", {}, swatch, index === null ? "ignored" : nameOf(index));
  });
  if (legend.length) figures.push(make("div", { className: "legend" }, ...legend));
  return figures.length ? [make("div", { className: "content" }, ...figures)] : [];
}

function card(at) {
  const { index, margin, isNew, text, start } = mistakes;
  const line = (title, ...value) => make("p", {}, make("span", {}, title), " ", ...value);
  const first = line(text ? `Sentence ${index[at]}` : `#${index[at]}`);
  if (isNew?.[at]) first.append(make("mark", {}, "new"));
  const facts = [
    first,
    line("True", make("b", {}, nameOf(mistakes.true[at]))),
    line("Predicted", make("b", {}, nameOf(mistakes.predicted[at]))),
    ...(margin[at] ? [line("Margin", margin[at])] : []),
  ];
  return make(
    "li",
    { tabIndex: -1 },
    ...(text ? [make("h3", { dir: "auto" }, text[at])] : []),
    ...contentOf(index[at], text?.[at], start?.[at]),
    make("footer", {}, ...facts),
  );
}

// The address holds the choice, as "#cell=true,predicted,new". Any of the three may be empty.
function showChoice() {
  const [, truth = "", predicted = "", isNew] = /^#cell=(\d*),(\d*)(,new)?$/.exec(location.hash) ?? [];
  const isCell = truth in names && predicted in names;
  const onlyNew = Boolean(isNew && mistakes.isNew);
  const chosen = [...mistakes.index.keys()].filter(
    (at) =>
      (!isCell || (mistakes.true[at] === +truth && mistakes.predicted[at] === +predicted)) &&
      (!onlyNew || mistakes.isNew[at]),
  );
  const cell = isCell ? `#cell=${truth},${predicted}` : "#cell=,";
  const noun = `${onlyNew ? "new " : ""}${isComplete ? "" : "listed "}mistake`;
  const which = isCell ? [": “", nameOf(truth), "” taken for “", nameOf(predicted), "”"] : [" in all"];
  $("#chosen").replaceChildren(counted(chosen.length, noun), ...which);
  $("#all").hidden = !isCell;
  $("#confusions [aria-current]")?.removeAttribute("aria-current");
  $(`#confusions [href="${cell}"]`)?.setAttribute("aria-current", true);
  if (mistakes.isNew) {
    $("#only-new").checked = onlyNew;
    $("#only-new").onchange = () => (location.hash = cell + (onlyNew ? "" : ",new"));
  }

  const [cards, more] = [$("#cards"), $("#more")];
  const showMore = (count) => {
    const added = chosen.slice(cards.children.length, cards.children.length + count).map(card);
    cards.append(...added);
    more.hidden = cards.children.length === chosen.length;
    more.textContent = `Show more (${(chosen.length - cards.children.length).toLocaleString("en")} left)`;
    return added[0];
  };
  cards.replaceChildren();
  showMore(SCREENFUL);
  more.onclick = () => showMore(4 * SCREENFUL).focus({ preventScroll: true });
}

function revealSamples() {
  const { top } = $("#chosen").getBoundingClientRect();
  if (top < 50 || top > innerHeight - 200) $("#samples").scrollIntoView();
}

// Threshold

function showCurve() {
  const [start, ...texts] = points[$("#curve-class").value];
  const own = texts.map((point) => point.split(" "));
  $("#no-curve").hidden = own.length > 0;
  for (const element of $$(".with-curve")) element.hidden = !own.length;
  if (!own.length) return;
  const plots = [
    [$("#roc"), (words) => [100 - 100 * words[2], 100 - 100 * words[1]]],
    [$("#precision"), (words) => [100 * words[1], 100 - 100 * words[3]]],
  ];
  const isDefined = (place) => !place.some(isNaN);
  for (const [plot, placeOf] of plots) {
    $("polyline", plot).setAttribute("points", own.map(placeOf).filter(isDefined).join(" "));
  }
  const slider = $("#slider");
  slider.max = own.length - 1;
  slider.value = start;
  slider.oninput = () => {
    const words = own[slider.value];
    for (const element of $$("[data-word]")) element.textContent = words[element.dataset.word];
    slider.setAttribute("aria-valuetext", `${words[0]}: sensitivity ${words[1]}, specificity ${words[2]}`);
    for (const [plot, placeOf] of plots) {
      const place = placeOf(words);
      $("circle", plot).style.display = isDefined(place) ? "" : "none";
      if (isDefined(place)) $("circle", plot).setAttribute("transform", `translate(${place})`);
    }
  };
  slider.oninput();
}

document.documentElement.className = "with-script";
$$(".report table").forEach(makeSortable);
$$(".filter input").forEach(makeFilter);
$$("[data-class]").forEach(makeExpandable);
for (const item of $$("[data-rank]")) item.append(...contentOf(hardest[item.dataset.rank]));
if (points) {
  $("#curve-class").onchange = showCurve;
  showCurve();
}
if (mistakes) {
  const follow = () => location.hash.startsWith("#cell=") && (showChoice(), revealSamples());
  showChoice();
  addEventListener("load", follow);
  addEventListener("hashchange", ({ oldURL }) => {
    follow();
    // A link to a section leaves the cell chosen, so the address keeps it.
    if (/^#(?!cell=)./.test(location.hash) && oldURL.includes("#cell=")) history.replaceState(null, "", oldURL);
  });
  // A link to the cell that is chosen already does not change the address.
  addEventListener("click", ({ target }) => target.closest("a")?.hash === location.hash && follow());
}
