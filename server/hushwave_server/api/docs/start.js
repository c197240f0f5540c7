// A proxy may serve the API under a prefix, so requests go to wherever this page came from.
const root = new URL(".", location.href).href;

globalThis.SwaggerUIBundle({
  dom_id: "#swagger-ui",
  url: `${root}openapi.json`,
  requestInterceptor: (request) => {
    request.url = request.url.startsWith(root)
      ? request.url
      : request.url.replace(`${location.origin}/`, root);
    return request;
  },
  // By default Swagger UI has an outside service validate the document.
  validatorUrl: null,
});
