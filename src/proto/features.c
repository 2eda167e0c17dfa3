#include "src/proto/features.h"

#include "lib/compiler.h"
#include "src/base/version.h"

const cJSON *features_own(void)
{
    static const char *const names[] = {FEATURE_GROUPS, FEATURE_TURNS,       FEATURE_TIMELINE,
                                        FEATURE_SYNC,   FEATURE_WIDE_WINDOW, FEATURE_PEER_ERRORS};
    static cJSON *own;
    if (own == NULL)
        own = cJSON_CreateStringArray(names, (int)COUNT_OF(names));
    return own;
}

static int refuse(enum side older, const char *feature, const char *peer_release, struct error *err)
{
    return fail_on(err, older, ERROR_REFUSED,
                   "the feature '%.40s' is needed, and " ITS_END " lacks it: " THE_PEER
                   " runs ucxtool %.20s, and " THIS_END " " UCXTOOL_VERSION
                   "; install the same release on both",
                   feature, peer_release);
}

int features_require(const char *feature, const cJSON *peer_features, const char *peer_release,
                     struct error *err)
{
    return json_has_text(peer_features, feature) ? 0
                                                 : refuse(SIDE_PEER, feature, peer_release, err);
}

int features_provide(const cJSON *needs, const char *peer_release, struct error *err)
{
    const cJSON *need = NULL;
    cJSON_ArrayForEach (need, needs)
        if (!json_has_text(features_own(), json_as_text(need)))
            return refuse(SIDE_LOCAL, json_as_text(need), peer_release, err);
    return 0;
}
