// How each task's outputs are drawn on the picture, and listed beside it.
const DRAWN_SIDE = 1024;
const LISTED = 5;

const percent = (share) => `${(100 * share).toFixed(1)}%`;
// Hues alone tell about five classes apart.
const colourOf = (label) => `hsl(${54 + 222.5 * label} ${["100% 66%", "100% 85%", "67% 42%"][Math.floor(label / 5) % 3]})`;
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

function item(name, figure = "", share = null) {
  const row = element("li");
  row.append(element("span", { textContent: name }), " ", element("span", { textContent: figure }));
  if (share !== null) row.append(element("progress", { value: share, ariaHidden: "true" }));
  return row;
}

function keyed(row, colour) {
  Object.assign(row.style, { borderLeft: `0.6em solid ${colour}`, paddingLeft: "0.5em" });
  return row;
}

// Return the strip for `text` whose bottom left corner is as near to (x, y) as fits: its left, top, right and bottom.
function strip(pen, text, x, y, height) {
  pen.font = `600 ${0.68 * height}px system-ui, sans-serif`;
  const width = Math.min(pen.measureText(text).width + height / 2, pen.canvas.width);
  const [left, top] = [Math.min(x, pen.canvas.width - width), Math.max(y - height, 0)];
  return [left, top, left + width, top + height];
}

const area = ([left, top, right, bottom]) => Math.max(right - left, 0) * Math.max(bottom - top, 0);
const shared = (a, b) => area(a.map((edge, side) => (side < 2 ? Math.max : Math.min)(edge, b[side])));

// Write `text` on that strip.
function tag(pen, text, x, y, height, colour, ink) {
  const [left, top, right] = strip(pen, text, x, y, height), [margin, width] = [height / 4, right - left];
  pen.fillStyle = colour;
  pen.fillRect(left, top, width, height);
  Object.assign(pen, { fillStyle: ink, textBaseline: "middle" }).fillText(text, left + margin, top + 0.53 * height, width - 2 * margin);
}

// How many of the canvas's pixels make one on the screen, so that text stays legible on a phone.
function unit({ canvas }) {
  return Math.max(canvas.width / canvas.parentElement.clientWidth, canvas.height / (0.7 * innerHeight));
}

const headline = (pen, text) => tag(pen, text, 0, pen.canvas.height, 34 * unit(pen), "rgb(0 0 0 / 0.72)", "white");

function classification({ classes, activation }, { logits, decision }, pen) {
  const several = activation === "sigmoid", largest = logits.values.reduce((a, b) => Math.max(a, b));
  const odds = logits.values.map((each) => Math.exp(each - largest)), total = odds.reduce((a, b) => a + b);
  const chances = several ? logits.values.map((each) => 1 / (1 + Math.exp(-each))) : odds.map((each) => each / total);
  const order = [...chances.keys()].sort((a, b) => chances[b] - chances[a]);
  const isChosen = (place) => (decision ? decision.values[place] === 1 : chances[place] > 0.5);
  const chosen = several ? order.filter(isChosen) : [decision ? decision.values[0] : order[0]];
  const unknown = decision?.values.includes(-1);
  const verdict = unknown ? "Unlike anything that it knows" : chosen.map((place) => classes[place]).join(", ") || "None of its classes";
  headline(pen, decision || several ? verdict : `${verdict} ${percent(chances[order[0]])}`);
  const rows = order.slice(0, Math.max(LISTED, chosen.length)).map((place) => item(classes[place], percent(chances[place]), chances[place]));
  return decision ? [item(`Decision: ${verdict}`), ...rows] : rows;
}

function regression({ values: names, spread }, { values }, pen) {
  const decimals = (place) => Math.min(Math.max(2 - Math.floor(Math.log10(spread[place])), 0), 20);
  const figures = values.values.map((value, place) => value.toFixed(decimals(place)));
  headline(pen, names.slice(0, 2).map((name, place) => `${name}: ${figures[place]}`).join(", "));
  return names.map((name, place) => item(name, figures[place]));
}

function detection({ classes, score_threshold }, { boxes, scores, labels }, pen, scale) {
  const kept = [...scores.values.keys()].filter((row) => scores.values[row] > 0 && scores.values[row] >= score_threshold);
  const counts = new Map(), pixel = unit(pen), height = 15 * pixel;
  const found = kept.map((row) => ({ label: labels.values[row], score: scores.values[row], box: boxes.values.slice(4 * row, 4 * row + 4).map((each) => each * scale) }));
  for (const { label, box: [left, top, right, bottom] } of found.toReversed()) {
    Object.assign(pen, { strokeStyle: colourOf(label), lineWidth: 2 * pixel }).strokeRect(left, top, right - left, bottom - top);
    counts.set(label, (counts.get(label) ?? 0) + 1);
  }
  // A name may cover no other name and little of a thing. In a crowd, each box gets its class's number in the list instead.
  const order = [...counts.keys()].sort((a, b) => counts.get(b) - counts.get(a));
  const name = ({ label, score }) => `${classes[label]} ${Math.round(100 * score)}%`, number = ({ label }) => `${order.indexOf(label) + 1}`;
  const strips = (text) => found.map((each) => strip(pen, text(each), ...each.box.slice(0, 2), height));
  const isCrowd = strips(name).some((one, n, all) => all.some((other, m) => m !== n && (shared(one, other) || shared(one, found[m].box) > 0.3 * area(found[m].box))));
  const text = isCrowd ? number : name, taken = [];
  strips(text).forEach((place, n) => {
    if (taken.some((other) => shared(place, other))) return;
    taken.push(place);
    tag(pen, text(found[n]), ...found[n].box.slice(0, 2), height, colourOf(found[n].label), "black");
  });
  const rows = order.map((label) => keyed(item(`${isCrowd ? `${number({ label })}. ` : ""}${classes[label]}`, counts.get(label)), colourOf(label)));
  return [kept.length ? item("Found in all", kept.length) : item("Nothing was found"), ...rows];
}

function segmentation({ classes }, { mask: { values, dims } }, pen) {
  // The mask of a padded input is cut to the photo's corner.
  const { width, height } = pen.canvas, step = Math.min(dims[1] / height, dims[2] / width);
  const under = (place, side) => Math.min(Math.floor((place + 0.5) * step), side - 1);
  const at = (x, y) => values[under(y, dims[1]) * dims[2] + under(x, dims[2])];
  const colours = classes.map((name, label) => (name === "background" ? null : rgb(pen, colourOf(label))));
  const picture = pen.getImageData(0, 0, width, height), areas = classes.map(() => 0);
  for (let y = 0; y < height; y++) {
    for (let x = 0; x < width; x++) {
      // The photo only shades a class's colour, so a region keeps its swatch's hue whatever lies under it.
      const label = at(x, y), start = 4 * (y * width + x), light = (picture.data[start] + picture.data[start + 1] + picture.data[start + 2]) / 765;
      const shade = label === at(x + 2, y) && label === at(x, y + 2) ? 0.55 + 0.55 * light : 0.3;
      areas[label]++;
      colours[label]?.forEach((level, channel) => (picture.data[start + channel] = shade * level));
    }
  }
  pen.putImageData(picture, 0, 0);
  return [...areas.keys()].filter((label) => areas[label]).sort((a, b) => areas[b] - areas[a]).map((label) => {
    const share = areas[label] / (width * height);
    return keyed(item(classes[label], percent(share), share), colours[label] ? `rgb(${colours[label]})` : "transparent");
  });
}

function anomaly({ reject_threshold }, { heatmap: { values, dims } }, pen) {
  const [height, width] = dims.slice(1), small = new OffscreenCanvas(width, height);
  const opacity = (heat) => 255 * Math.min(heat / reject_threshold - 0.6, 0.55);
  const rgba = Uint8ClampedArray.from(values.flatMap((heat) => [255, 40, 0, opacity(heat)]));
  small.getContext("2d").putImageData(new ImageData(rgba, width), 0, 0);
  pen.drawImage(small, 0, 0, pen.canvas.width, pen.canvas.height);
  return [];
}

// The verdict of any model that passes or fails a photo.
function inspection({ reject_threshold }, { score, decision }, pen) {
  const verdict = decision.values[0] ? "Fail" : "Pass";
  headline(pen, verdict);
  return [item(`Decision: ${verdict}`), item("Score", score.values[0].toFixed(2)), item("It fails from", reject_threshold.toFixed(2))];
}

// A canvas reads any colour back as #rrggbb.
function rgb(pen, colour) {
  return Object.assign(pen, { fillStyle: colour }).fillStyle.match(/\w\w/g).map((digits) => parseInt(digits, 16));
}

function generation(model, { rendered_image: { values, dims } }, pen) {
  const [height, width] = dims.slice(2), count = width * height, small = new OffscreenCanvas(width, height);
  const rgba = Uint8ClampedArray.from({ length: 4 * count }, (_, at) => (at % 4 === 3 ? 255 : 255 * values[(at % 4) * count + (at >> 2)]));
  small.getContext("2d").putImageData(new ImageData(rgba, width), 0, 0);
  pen.drawImage(small, 0, 0, pen.canvas.width, pen.canvas.height);
  return [item("A generated picture", `${width} × ${height}`)];
}

const TASKS = {
  classification: { title: "What is in this photo?", draw: classification },
  regression: { title: "Measure a photo", draw: regression },
  detection: { title: "Find and count things in a photo", draw: detection },
  segmentation: { title: "Outline what is in a photo", draw: segmentation },
  anomaly: { title: "Inspect a part", draw: anomaly },
  generation: { title: "Draw a new picture", draw: generation },
};

export const titleOf = (model) => TASKS[model.task].title;

// Draw the picture and its answer on `canvas`, and return the items of the list beside it.
export function show(model, { photo, outputs, scale }, canvas) {
  const { width, height } = photo ?? { width: 1, height: 1 }, zoom = DRAWN_SIDE / Math.max(width, height);
  [canvas.width, canvas.height] = [width, height].map((side) => Math.max(Math.round(zoom * side), 1));
  const pen = canvas.getContext("2d");
  if (photo) pen.drawImage(photo, 0, 0, canvas.width, canvas.height);
  photo?.close();
  const items = TASKS[model.task].draw(model, outputs, pen, scale * zoom);
  return "reject_threshold" in model ? [...inspection(model, outputs, pen), ...items] : items;
}
