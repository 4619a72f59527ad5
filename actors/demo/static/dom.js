// Builds the page from the templates in index.html. Text only ever goes in as `textContent`.

export function fromTemplate(id) {
  return document.getElementById(id).content.firstElementChild.cloneNode(true);
}

// The elements under `node` that have a `data-name`, by that name.
export function named(node) {
  const elements = [...node.querySelectorAll("[data-name]")];
  return Object.fromEntries(elements.map((element) => [element.dataset.name, element]));
}

// Leaves alone the nodes that stay, so that they keep their focus, selection and scroll.
export function setChildren(parent, nodes) {
  const wanted = new Set(nodes);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const node of nodes) {
    if (node === next) next = next.nextElementSibling;
    else parent.insertBefore(node, next);
  }
}

// A screen reader would announce an alert again, and a selection would be lost.
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export async function copy(button, text) {
  await navigator.clipboard.writeText(text);
  button.classList.add("copied");
  setTimeout(() => button.classList.remove("copied"), 1500);
}
