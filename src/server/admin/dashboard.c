/* The files of dashboard/, which the build puts into the program. */
#include "server/admin/handlers.h"

extern const char dashboard_index[], dashboard_icon[], dashboard_theme[], dashboard_layout[],
    dashboard_main[], dashboard_api[], dashboard_dom[], dashboard_format[], dashboard_verdicts[],
    dashboard_flow[], dashboard_charts[], dashboard_members[], dashboard_keys[], dashboard_mode[];

#define STYLE "text/css; charset=utf-8"
#define SCRIPT "text/javascript; charset=utf-8"

static const struct {
    const char *path, *type, *text;
} files[] = {
    {"/", "text/html; charset=utf-8", dashboard_index},
    {"/icon.svg", "image/svg+xml", dashboard_icon},
    {"/theme.css", STYLE, dashboard_theme},
    {"/layout.css", STYLE, dashboard_layout},
    {"/main.js", SCRIPT, dashboard_main},
    {"/api.js", SCRIPT, dashboard_api},
    {"/dom.js", SCRIPT, dashboard_dom},
    {"/format.js", SCRIPT, dashboard_format},
    {"/verdicts.js", SCRIPT, dashboard_verdicts},
    {"/flow.js", SCRIPT, dashboard_flow},
    {"/charts.js", SCRIPT, dashboard_charts},
    {"/members.js", SCRIPT, dashboard_members},
    {"/keys.js", SCRIPT, dashboard_keys},
    {"/mode.js", SCRIPT, dashboard_mode},
};

bool serve_dashboard(struct evhttp_request *request, const char *path) {
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        if (strcmp(files[i].path, path) == 0) {
            http_send(request, HTTP_OK, files[i].type, bytes_of(files[i].text));
            return true;
        }
    }
    return false;
}
