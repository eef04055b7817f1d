// The page's controls and state. Decoding and the model run in worker.js, so that the page never freezes.
import { show, titleOf } from "./answers.js";

const [status, canvas, hint, list, input, cameraButton, drawButton] =
  ["#status", "canvas", "#hint", "#answer", "input", "#camera", "#draw"].map((each) => document.querySelector(each));
const worker = new Worker("worker.js", { type: "module" });
let model = null;
let broken = false;
let camera = null;
// The newest request. The reply to any other is dropped.
let latest = { ticket: 0 };

function say(state, text) {
  status.dataset.state = state;
  status.textContent = text;
}

function clear() {
  canvas.hidden = true;
  hint.hidden = false;
  list.replaceChildren();
}

function fail(text) {
  broken = input.disabled = cameraButton.disabled = drawButton.disabled = true;
  stopCamera();
  clear();
  say("error", text);
}

function ask(name, source) {
  latest = { ticket: latest.ticket + 1, name };
  worker.postMessage({ ticket: latest.ticket, source }, source instanceof ImageBitmap ? [source] : []);
}

function pick(file) {
  if (!file || broken) return; // a cancelled choice changes nothing
  stopCamera();
  clear();
  say("working", model ? `Looking at ${file.name}…` : `Loading the model, to look at ${file.name}…`);
  ask(file.name, file);
}

async function startCamera() {
  const attempt = (camera = { video: Object.assign(document.createElement("video"), { muted: true, playsInline: true }) });
  latest = { ticket: latest.ticket + 1 };
  cameraButton.textContent = "Stop the camera";
  clear();
  say("working", "Waiting for the camera…");
  try {
    attempt.video.srcObject = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "environment" } });
    if (camera !== attempt) return release(attempt);
    attempt.video.srcObject.getVideoTracks()[0].onended = () => cameraFailed(attempt, "it was disconnected");
    await attempt.video.play();
    await nextFrame();
  } catch (fault) {
    const reasons = { NotAllowedError: "the browser was not allowed to use it", NotFoundError: "this device has none" };
    cameraFailed(attempt, isSecureContext ? (reasons[fault.name] ?? fault.message) : "the page must be served over HTTPS");
  }
}

async function nextFrame() {
  const running = camera, frame = await createImageBitmap(running.video);
  if (camera === running) ask("the camera's picture", frame);
}

function cameraFailed(attempt, reason) {
  if (camera !== attempt) return;
  stopCamera();
  say("error", `The camera cannot be used: ${reason}. You can still choose a photo.`);
}

function release({ video }) {
  for (const track of video.srcObject?.getTracks() ?? []) track.stop();
}

function stopCamera() {
  if (!camera) return;
  release(camera);
  camera = null;
  latest = { ticket: latest.ticket + 1 };
  cameraButton.textContent = "Use the camera";
  say("ready", "The camera is off.");
}

function loaded(description) {
  model = description;
  document.title = document.querySelector("h1").textContent = titleOf(model);
  document.querySelector("#about").textContent = `${model.file} runs on this device. Nothing is uploaded.`;
  if (model.preprocessing.kind === "latent") {
    stopCamera();
    input.parentElement.hidden = cameraButton.hidden = true;
    drawButton.hidden = false;
    ask("a new picture", null);
  } else if (!latest.ticket) {
    say("ready", "Ready. Choose a photo, or drop one on this page.");
  }
}

function answered({ error, milliseconds, ...result }) {
  if (error) {
    const { name } = latest;
    stopCamera();
    clear();
    return say("error", `There is no answer for ${name}: ${error}`);
  }
  list.replaceChildren(...show(model, result, canvas));
  canvas.hidden = false;
  hint.hidden = true;
  if (!camera) return say("done", `The model took ${Math.max(Math.round(milliseconds), 1)} ms for ${latest.name}.`);
  // A screen reader would announce each change, so the camera's line stays the same.
  if (status.dataset.state !== "live") say("live", "The camera is on.");
  const running = camera;
  requestAnimationFrame(() => camera === running && nextFrame().catch((fault) => cameraFailed(running, fault.message)));
}

worker.onmessage = ({ data }) => {
  if (data.fatal) fail(data.fatal);
  else if (data.model) loaded(data.model);
  else if (data.ticket === latest.ticket) answered(data);
};
worker.onerror = () => fail("The page cannot start, because worker.js is missing or this browser is too old.");
input.onchange = () => {
  pick(input.files[0]);
  input.value = ""; // so that choosing the same file again counts as a change
};
cameraButton.onclick = () => (camera ? stopCamera() : startCamera());
drawButton.onclick = () => ask("a new picture", null);
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  if (drawButton.hidden) pick(event.dataTransfer.files[0]);
};
say("loading", "Loading the model…");
