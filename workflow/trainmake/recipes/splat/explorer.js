// The splat decoder and its factored renderer, as recipes/splat computes them.
"use strict";

const floats = (text) => new Float32Array(Uint8Array.from(atob(text), (c) => c.charCodeAt(0)).buffer);
const sigmoid = (x) => 1 / (1 + Math.exp(-x));
const normal = () => Math.sqrt(-2 * Math.log(1 - Math.random())) * Math.cos(2 * Math.PI * Math.random());

class Decoder {
  constructor({ size, anchors, layers, constantQ, codes }) {
    this.codes = codes && floats(codes);
    this.drawn = 0;
    this.constantQ = constantQ;
    this.size = size;
    this.anchors = floats(anchors);
    this.layers = layers.map(({ weight, bias }) => ({ weight: floats(weight), bias: floats(bias) }));
  }

  // Return the sampler's next code, or one from N(0,I) for a model that has no sampler.
  sample() {
    if (!this.codes) return Array.from({ length: 128 }, normal);
    const start = (128 * this.drawn++) % this.codes.length;
    return Array.from(this.codes.subarray(start, start + 128));
  }

  // Return packet n's width and frequency, as recipes/splat/shapes.py computes them.
  shape(r, n) {
    const q = this.constantQ;
    if (!q) return [0.012 + 0.14 * sigmoid(r[2]), 1 + 15 * sigmoid(r[4])];
    if (n < q.gists) return [q.sig_lo + (q.gist_sig_hi - q.sig_lo) * sigmoid(r[2]), 0];
    const frequency = q.lowest * Math.exp(q.band_width * (q.bands[n] + sigmoid(r[4])));
    const sigma = (q.q / frequency) * Math.exp(q.q_slack * Math.tanh(r[2]));
    return [Math.min(Math.max(sigma, q.sig_lo), q.sig_hi), frequency];
  }

  packets(z) {
    let values = Float32Array.from(z);
    this.layers.forEach(({ weight, bias }, depth) => {
      const input = values;
      values = bias.map((sum, row) => {
        for (let i = 0, at = row * input.length; i < input.length; i++) sum += weight[at + i] * input[i];
        return depth < this.layers.length - 1 && sum < 0 ? 0.2 * sum : sum;
      });
    });
    return Array.from({ length: values.length / 11 }, (_, n) => {
      const r = values.subarray(11 * n, 11 * n + 11), [sigma, frequency] = this.shape(r, n);
      return {
        x: sigmoid(this.anchors[2 * n] + r[0]),
        y: sigmoid(this.anchors[2 * n + 1] + r[1]),
        sigma,
        theta: r[3],
        wave: 2 * Math.PI * frequency,
        colour: r.subarray(5).map(Math.tanh),
      };
    });
  }

  axis(centre, sigma, k) {
    const re = new Float64Array(this.size), im = new Float64Array(this.size);
    for (let i = 0; i < this.size; i++) {
      const d = i / (this.size - 1) - centre, envelope = Math.exp(Math.max((-d * d) / (2 * sigma * sigma), -25));
      re[i] = envelope * Math.cos(k * d);
      im[i] = envelope * Math.sin(k * d);
    }
    return [re, im];
  }

  render(packets) {
    const size = this.size, sums = new Float64Array(size * size * 4);
    for (const { x, y, sigma, theta, wave, colour } of packets) {
      const [xRe, xIm] = this.axis(x, sigma, wave * Math.cos(theta));
      const [yRe, yIm] = this.axis(y, sigma, wave * Math.sin(theta));
      for (let row = 0; row < size; row++) {
        for (let c = 0; c < 3; c++) {
          const a = colour[2 * c], b = colour[2 * c + 1];
          const re = a * yRe[row] - b * yIm[row], im = a * yIm[row] + b * yRe[row];
          for (let i = 0, at = 4 * row * size + c; i < size; i++) sums[at + 4 * i] += re * xRe[i] - im * xIm[i];
        }
      }
    }
    return new ImageData(Uint8ClampedArray.from(sums, (sum, at) => (at % 4 === 3 ? 255 : 255 * sigmoid(sum))), size);
  }
}

class Explorer {
  constructor(root) {
    this.decoder = new Decoder(JSON.parse(root.querySelector("script").textContent));
    this.canvas = root.querySelector("canvas");
    this.picture = Object.assign(document.createElement("canvas"), { width: this.decoder.size, height: this.decoder.size });
    this.slider = root.querySelector("[type=range]");
    this.outlines = root.querySelector("[type=checkbox]");
    this.glider = root.querySelector("[data-do=glide]");
    this.slider.oninput = this.outlines.oninput = () => this.update();
    this.slider.onpointerdown = this.slider.onkeydown = () => this.gliding && this.toggleGlide();
    // After Back, the browser restores the controls once the page has loaded, and sends no event for them.
    addEventListener("pageshow", () => setTimeout(() => this.update()));
    this.glider.onclick = () => this.toggleGlide();
    root.querySelector("[data-do=draw]").onclick = () => this.draw();
    this.draw();
  }

  draw() {
    this.ends = [0, 1].map(() => this.decoder.sample());
    this.update();
  }

  update() {
    // Along an arc every point is as likely as the ends; a straight line would fade in the middle.
    const angle = (this.slider.valueAsNumber * Math.PI) / 2, [a, b] = this.ends;
    this.show(a.map((value, i) => Math.cos(angle) * value + Math.sin(angle) * b[i]));
  }

  show(z) {
    const packets = this.decoder.packets(z), pen = this.canvas.getContext("2d"), side = this.canvas.width;
    this.picture.getContext("2d", { willReadFrequently: true }).putImageData(this.decoder.render(packets), 0, 0);
    pen.drawImage(this.picture, 0, 0, side, side);
    if (!this.outlines.checked) return;
    const pixel = side / this.decoder.size, span = side - pixel;
    pen.lineWidth = 2;
    for (const { x, y, sigma, theta, colour } of packets) {
      const [cx, cy, radius] = [pixel / 2 + x * span, pixel / 2 + y * span, sigma * span];
      pen.strokeStyle = `rgb(255 255 255 / ${Math.min(0.2 + Math.hypot(...colour), 0.9)})`;
      pen.beginPath();
      pen.moveTo(cx, cy);
      pen.arc(cx, cy, radius, theta, theta + 2 * Math.PI);
      pen.stroke();
    }
  }

  toggleGlide() {
    cancelAnimationFrame(this.frame);
    this.gliding = !this.gliding;
    this.glider.textContent = this.gliding ? "Stop" : "Glide";
    const start = performance.now() - 700 * Math.acos(1 - 2 * this.slider.valueAsNumber);
    const step = (now) => {
      this.slider.value = (1 - Math.cos((now - start) / 700)) / 2;
      this.update();
      this.frame = requestAnimationFrame(step);
    };
    if (this.gliding) this.frame = requestAnimationFrame(step);
  }
}

const explorers = Object.fromEntries([...document.querySelectorAll(".explorer")].map((root) => [root.dataset.model, new Explorer(root)]));
