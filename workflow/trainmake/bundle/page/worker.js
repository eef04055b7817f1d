// Loads the model, turns photos into its input as model.json describes, and runs it.
const RUNTIME = "node_modules/onnxruntime-web/dist/";
// A larger photo is shrunk first. That saves memory, and is still far larger than what a network sees.
const LONGEST_SIDE = 2048;

// Run one step, and put a sentence in the place of its failure.
async function explained(sentence, step) {
  try {
    return await step();
  } catch (cause) {
    throw new Error(sentence, { cause });
  }
}

function fetched(name, read, folder = "", advice = "It belongs beside this page.") {
  return explained(`The file ${folder}${name} is missing or damaged. ${advice}`, async () => {
    const response = await fetch(folder + encodeURIComponent(name), { cache: "no-cache" });
    if (!response.ok) throw new Error(response.statusText);
    return read(response);
  });
}

// Both parts are fetched as plain bytes, since many servers give `.mjs` and `.wasm` a type that browsers refuse.
async function runtime() {
  const part = (name, read) => fetched(name, read, RUNTIME, "Run “npm install” in this page's folder, and upload that file too.");
  const ort = await part("ort.wasm.bundle.min.mjs", async (response) => import(URL.createObjectURL(new Blob([await response.text()], { type: "text/javascript" }))));
  ort.env.wasm.numThreads = 1;
  ort.env.wasm.wasmBinary = await part("ort-wasm-simd-threaded.wasm", async (response) => {
    const bytes = await response.arrayBuffer();
    if (!WebAssembly.validate(bytes)) throw new Error("it is no WebAssembly");
    return bytes;
  });
  return ort;
}

async function opened(ort, file) {
  const bytes = await fetched(file, (response) => response.arrayBuffer());
  return explained(`The file ${file} is damaged, or this browser cannot run it.`, () => ort.InferenceSession.create(bytes));
}

async function load() {
  const model = await fetched("model.json", (response) => response.json());
  const ort = await runtime();
  const [session, sampler] = [await opened(ort, model.file), model.sampler && (await opened(ort, model.sampler.file))];
  return { model, ort, session, sampler };
}

function filled(width, height, colour) {
  const pen = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
  Object.assign(pen, { fillStyle: colour, imageSmoothingQuality: "high" }).fillRect(0, 0, width, height);
  return pen;
}

async function upright(source, background) {
  const bitmap = await explained("it is not a picture that this browser can read. Try a JPEG or a PNG.", () => createImageBitmap(source));
  const scale = Math.min(LONGEST_SIDE / Math.max(bitmap.width, bitmap.height), 1);
  const [width, height] = [bitmap.width, bitmap.height].map((side) => Math.max(Math.round(scale * side), 1));
  const pen = filled(width, height, background);
  pen.drawImage(bitmap, 0, 0, width, height);
  bitmap.close();
  return pen.canvas;
}

// A size is the side of a square, or a width and a height.
const sidesOf = (size) => (Array.isArray(size) ? size : [size, size]);

// The input's pixels for each of the photo's, across and down.
function scales(photo, { fit, size }) {
  const [width, height] = sidesOf(size), both = [width / photo.width, height / photo.height];
  return fit === "squash" ? both : both.fill((fit === "crop" ? Math.max : Math.min)(...both));
}

function resized(photo, how) {
  const [width, height] = sidesOf(how.size), pen = filled(width, height, "black");
  const [across, down] = scales(photo, how).map((scale, axis) => scale * [photo.width, photo.height][axis]);
  const [left, top] = how.fit === "crop" ? [(width - across) / 2, (height - down) / 2] : [0, 0];
  pen.drawImage(photo, left, top, across, down);
  return pen.canvas;
}

// Return a tensor's type, values and shape.
function inputFor(photo, how) {
  const canvas = how.kind === "photo" ? photo : resized(photo, how), { width, height } = canvas;
  const rgba = canvas.getContext("2d").getImageData(0, 0, width, height).data, count = width * height;
  const inPlanes = how.kind === "image", values = new (inPlanes ? Float32Array : Uint8Array)(3 * count);
  for (let pixel = 0; pixel < count; pixel++) {
    for (let colour = 0; colour < 3; colour++) {
      if (inPlanes) values[colour * count + pixel] = rgba[4 * pixel + colour] / 255;
      else values[3 * pixel + colour] = rgba[4 * pixel + colour];
    }
  }
  return inPlanes ? ["float32", values, [1, 3, height, width]] : ["uint8", values, [1, height, width, 3]];
}

async function randomCode({ model, ort, sampler }) {
  const normal = () => Math.sqrt(-2 * Math.log(1 - Math.random())) * Math.cos(2 * Math.PI * Math.random());
  const length = model.sampler?.noise ?? model.input_shapes.z_latent[0];
  const noise = new ort.Tensor("float32", Float32Array.from({ length }, normal), [1, length]);
  return sampler ? (await sampler.run({ noise })).z_latent : noise;
}

async function answer(loaded, source) {
  const { model, ort, session } = loaded, how = model.preprocessing, [name] = Object.keys(model.input_shapes);
  const photo = source && (await upright(source, how.background));
  const input = photo ? new ort.Tensor(...inputFor(photo, how)) : await randomCode(loaded);
  const start = performance.now(), found = await session.run({ [name]: input });
  const outputs = Object.entries(found).map(([key, { data, dims }]) => [key, { values: data instanceof Uint8Array ? data : Array.from(data, Number), dims }]);
  return {
    milliseconds: performance.now() - start,
    outputs: Object.fromEntries(outputs),
    // The photo's pixels for each of the input's, which turns a box into the photo's pixels.
    scale: photo && how.size ? 1 / scales(photo, how)[0] : 1,
    photo: photo?.transferToImageBitmap(),
  };
}

const loading = load();
let newest = 0;
let queue = loading.then(({ model }) => postMessage({ model }), (fault) => postMessage({ fatal: fault.message }));

onmessage = ({ data: { ticket, source } }) => {
  newest = ticket;
  queue = queue.then(async () => {
    try {
      if (ticket !== newest) return;
      const result = await answer(await loading, source);
      postMessage({ ticket, ...result }, result.photo ? [result.photo] : []);
    } catch (fault) {
      postMessage({ ticket, error: fault.message ?? String(fault) });
    } finally {
      source?.close?.();
    }
  });
};
