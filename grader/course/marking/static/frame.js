// What every marking page has: the way to the server, the word on saving, and the marker's name.

const { base, xsrf, marker } = document.querySelector("meta[name=marking]").dataset;
export const me = marker;
export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Returns the server's reply with `ok`. A failure has a `message`, and is `refused` if trying again cannot help.
export async function ask(action, sent) {
  try {
    const response = await fetch(`${base}api/${action}`, {
      method: "POST",
      headers: { "Content-Type": "application/json", "X-XSRFToken": xsrf },
      body: JSON.stringify(sent),
    });
    if (response.status === 403 || response.redirected) {
      return { message: "You are not logged in any more. Open the address that “grader mark” printed in another tab." };
    }
    if (![200, 400, 409, 503].includes(response.status)) {
      return { message: `The server failed with error ${response.status}. Its terminal has the cause.` };
    }
    return { ...(await response.json()), ok: response.ok, refused: [400, 409].includes(response.status) };
  } catch {
    return { message: "The server does not answer. Start “grader mark” again, on the same port." };
  }
}

export function showSaving(text, look = "") {
  Object.assign(byId("saving"), { textContent: text, className: look });
}

export function alarm(text) {
  Object.assign(byId("alarm"), { textContent: text, hidden: !text });
}

// Tells the marker of a mark that the server refused. Resolves to whether theirs should replace the other one.
export function explainRefusal(reply, about = "") {
  const dialog = byId("refusal");
  byId("refusal-text").textContent = `${about}${reply.message}`;
  byId("refusal-keep").textContent = reply.now ? "Keep theirs" : "Close";
  byId("refusal-replace").hidden = !reply.now;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "replace"), { once: true });
  });
}

export function hideNames(hidden) {
  document.documentElement.classList.toggle("anonymous", hidden);
  localStorage.setItem("grader-hide-names", hidden ? "yes" : "");
  byId("hide-names").checked = hidden;
}

if (byId("hide-names")) {
  hideNames(Boolean(localStorage.getItem("grader-hide-names")));
  byId("hide-names").addEventListener("change", (event) => hideNames(event.target.checked));
}

const naming = byId("naming");
byId("rename")?.addEventListener("click", () => naming.showModal());
naming.querySelector("form").addEventListener("submit", (event) => {
  const name = encodeURIComponent(event.target.elements.name.value.trim().replace(/\s+/g, " "));
  document.cookie = `grader-marker=${name}; path=${base}; max-age=31536000; samesite=lax`;
  location.reload();
});
if (!me) naming.showModal();
