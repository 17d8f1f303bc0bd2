// A Space's frame always opens here. The tab remembers its first token, so that a reload finds the same project.
let { token } = document.currentScript.dataset;
try {
  token = sessionStorage.token ??= token;
} catch {
  // The browser gives this frame no storage, so each reload is a new visit.
}
location.replace(`${token}/try`);
