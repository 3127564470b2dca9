// Keeps a live page current by fetching it again and swapping the sections that
// changed. The pages work without this; they then show one moment.

const interval = 2000;
const toggle = document.querySelector("#live");
const status = document.querySelector("#status");

// inUse reports whether swapping a section would take something from the reader.
function inUse(section) {
  const selection = getSelection();
  return section.querySelector("details[open], :active, summary:focus")
    || !selection.isCollapsed && selection.containsNode(section, true);
}

function swap(section, fresh) {
  const focused = section.contains(document.activeElement) && document.activeElement.id;
  const scrolled = section.querySelector(".scroll")?.scrollLeft;
  section.replaceWith(fresh);
  fresh.querySelector(".scroll")?.scrollTo(scrolled ?? 0, 0);
  if (focused) {
    document.getElementById(focused)?.focus({ preventScroll: true });
  }
}

// refresh reports whether the page may change again.
async function refresh() {
  const response = await fetch(location.href);
  if (response.status === 401 || response.status === 404) {
    location.reload();
    return false;
  }
  if (!response.ok) {
    throw new Error(response.statusText);
  }
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  let behind = false;
  for (const section of document.querySelectorAll("section")) {
    const fresh = page.getElementById(section.id);
    if (fresh.isEqualNode(section)) {
      continue;
    }
    if (inUse(section)) {
      behind = true;
    } else {
      swap(section, fresh);
    }
  }
  return behind || "live" in page.body.dataset;
}

let live = "live" in document.body.dataset;
while (live) {
  toggle.hidden = false;
  await new Promise((resume) => setTimeout(resume, interval));
  if (!document.hidden && toggle.control.checked) {
    try {
      live = await refresh();
      toggle.hidden = !live;
      status.textContent = "";
    } catch {
      status.textContent = "The peer does not answer.";
    }
  }
}
