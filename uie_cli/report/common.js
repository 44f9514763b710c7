// The data that page.py embeds, and DOM helpers. page.py concatenates all scripts, this one first.
"use strict";

const getElement = id => document.getElementById(id);
const report = JSON.parse(getElement("data").textContent);
const sliderNames = Object.keys(report.sliders);

/** Create an element. Strings in `children` become text nodes, and are never parsed as HTML. */
function createElement(tagName, properties, ...children) {
  const element = Object.assign(document.createElement(tagName), properties);
  element.append(...children);
  return element;
}

/** Return an object with `getValue(name)` for the name of each slider. */
function mapSliders(getValue) {
  return Object.fromEntries(sliderNames.map(name => [name, getValue(name)]));
}

function clamp(value, min, max) {
  return Math.min(Math.max(value, min), max);
}

function formatCount(count, noun) {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

/** Return elements that show `path`. CSS may shorten the directory, but never the file name. */
function createPathElements(path) {
  const filenameStart = path.lastIndexOf("/") + 1;
  return [
    createElement("span", { className: "directory" }, path.slice(0, filenameStart)),
    createElement("span", { className: "filename" }, path.slice(filenameStart)),
  ];
}
