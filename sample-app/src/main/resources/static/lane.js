import { drawAxes, drawRequest } from "./timeline.js";

/** One algorithm's card: its annotation, its counts and its timeline. */
export class Lane {
  #timeline;

  constructor({ name, path, title, explanation, annotation }) {
    this.path = path;
    this.element = document.querySelector("#lane").content.firstElementChild.cloneNode(true);
    this.element.id = name;
    this.element.querySelector("h2").textContent = title;
    this.element.querySelector(".explanation").textContent = explanation;
    this.element.querySelector(".annotation").append(...breakableAtCommas(annotation));
    this.#timeline = this.element.querySelector(".timeline");
    this.#timeline.setAttribute("aria-label", `${title}: when each request arrived and ran`);
    this.clear();
  }

  clear() {
    drawAxes(this.#timeline);
    this.#showCounts();
  }

  add(result) {
    drawRequest(this.#timeline, result);
    this.#showCounts();
  }

  #showCounts() {
    for (const count of this.element.querySelectorAll("[data-count]")) {
      count.textContent = this.#timeline.querySelectorAll(`.request.${count.dataset.count}`).length;
    }
  }
}

function breakableAtCommas(text) {
  return text.split(/(?<=,) /).flatMap((part) => {
    const span = document.createElement("span");
    span.textContent = part;
    return [span, " "];
  });
}
