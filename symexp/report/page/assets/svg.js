"use strict";

// Text only ever enters the page through textContent, so a name or a reply cannot become markup.
function svgNode(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function svgText(x, y, size, text, attributes = {}) {
  const node = svgNode("text", { x, y, "font-size": size, ...attributes });
  node.textContent = text;
  return node;
}

function wrapWords(text, width) {
  return text.match(new RegExp(`\\S.{0,${width - 1}}(?=\\s|$)|\\S{1,${width}}`, "gu")) ?? [""];
}

// For each task: draw(world, episode, done) gives the pictures once `done` steps are made, and `key` is their legend.
const viewers = {};
