/* SPDX-License-Identifier: MIT */
/*
 * The models, and the thread that loads them. A new version is loaded and warmed beside the old
 * one, and takes its place under the lock. The requests that hold the old one finish on it.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <semaphore.h>
#include <stdio.h>
#include <sys/stat.h>

#include "server.h"

static pthread_t loader;
static sem_t calls;
static struct requests loads = TAILQ_HEAD_INITIALIZER(loads);
static bool should_refresh, is_loading, is_stopping;

/* Only the loader adds to the list, so it may read the list without the lock. */
struct model *find_model(const char *name)
{
	struct model *model;

	STAILQ_FOREACH(model, &server.models, link)
		if (same_text(model->name, name))
			break;
	return model;
}

static struct model *add_model(const char *name, const char *path)
{
	struct model *model = calloc(1, sizeof(*model));

	if (!model)
		return NULL;
	snprintf(model->name, sizeof(model->name), "%s", name);
	model->path = path;
	model->override = DEFAULT_CONFIG;
	server_enter();
	STAILQ_INSERT_TAIL(&server.models, model, link);
	server_leave();
	return model;
}

/* A path that is too long comes out empty, and so names no file. */
struct path {
	char text[PATH_MAX];
};

static struct path path_in(const char *name, const char *file)
{
	struct path path;

	if (snprintf(path.text, sizeof(path.text), "%s/%s/%s", server.options.repository, name,
		     file) >= PATH_MAX)
		*path.text = 0;
	return path;
}

/* Triton keeps a model of several files in a folder that has the name that its file would have. */
static struct path path_of_version(const struct model *model, const struct config *config,
				   int64_t number)
{
	struct path path;
	struct stat file;
	bool is_folder;

	if (model->path) {
		snprintf(path.text, sizeof(path.text), "%s", model->path);
		return path;
	}
	snprintf(path.text, sizeof(path.text), "%" PRId64 "/%s", number, config->file);
	is_folder = !stat(path_in(model->name, path.text).text, &file) && S_ISDIR(file.st_mode);
	snprintf(path.text, sizeof(path.text), "%" PRId64 "/%s%s", number, config->file,
		 is_folder ? "/model.onnx" : "");
	return path_in(model->name, path.text);
}

static bool is_in_repository(const char *name)
{
	struct stat folder;

	return server.options.repository && is_valid_name(name) &&
	       !stat(path_in(name, "").text, &folder);
}

json_t *repository_list(void)
{
	json_t *names = json_array();
	struct dirent **entries = NULL;
	int count = server.options.repository ?
			    scandir(server.options.repository, &entries, NULL, alphasort) :
			    0;

	if (count < 0) {
		log_line("\"%s\": %m", server.options.repository);
		json_decref(names);
		return NULL;
	}
	for (int i = 0; i < count; i++) {
		if (is_in_repository(entries[i]->d_name))
			json_array_append_new(names, json_string(entries[i]->d_name));
		free(entries[i]);
	}
	free(entries);
	return names;
}

/* Returns the highest version below `limit` that has its file and may be served, or -1. */
static int64_t newest_version(const struct model *model, const struct config *config, int64_t limit)
{
	int64_t newest = -1, number;
	struct stat file;
	DIR *folder;

	if (model->path)
		return limit > 1 ? 1 : -1;
	if (config->version >= 0)
		return limit > config->version ? config->version : -1;
	folder = opendir(path_in(model->name, "").text);
	for (const struct dirent *entry; folder && (entry = readdir(folder));)
		if (read_count(entry->d_name, &number) && number > newest && number < limit &&
		    !stat(path_of_version(model, config, number).text, &file))
			newest = number;
	if (folder)
		closedir(folder);
	return newest;
}

static uint64_t mix(uint64_t hash, uint64_t value)
{
	hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
	return hash ^ hash >> 32;
}

static uint64_t stamp_of_file(int folder, const char *path)
{
	struct stat file;

	if (fstatat(folder, path, &file, 0))
		return 0;
	return mix(mix(mix(0, file.st_ino), file.st_size),
		   file.st_ctim.tv_sec * SECOND + file.st_ctim.tv_nsec);
}

/*
 * Returns a number that changes when there is something new to load, and is never 0. The files
 * beside a version's model count, since they may hold its weights, and may arrive after it.
 */
static uint64_t stamp_of(const struct model *model, const struct config *config)
{
	int64_t number = newest_version(model, config, INT64_MAX);
	struct path path = path_of_version(model, config, number);
	uint64_t stamp;
	DIR *folder;

	if (model->path)
		return stamp_of_file(AT_FDCWD, model->path) | 1;
	stamp = mix(stamp_of_file(AT_FDCWD, path_in(model->name, "config.pbtxt").text), number);
	folder = opendir(dirname(path.text));
	for (const struct dirent *entry; folder && (entry = readdir(folder));)
		if (*entry->d_name != '.')
			stamp += stamp_of_file(dirfd(folder), entry->d_name);
	if (folder)
		closedir(folder);
	return stamp | 1;
}

/* This is one attempt to load a model. */
struct load {
	struct model *model;
	struct config config;
	bool is_requested; /* by a client, and not by a signal or a poll */
	struct failure failure;
};

/* Reads config.pbtxt, unless a client has given a configuration in its place. */
static void find_config(struct load *load)
{
	const struct model *model = load->model;
	struct text text = { 0 };

	if (model->path || load->config.is_given)
		return;
	if (text_add_file(&text, path_in(model->name, "config.pbtxt").text))
		read_config_text(&text, &load->config, &load->failure);
	else if (errno != ENOENT)
		set_failure(&load->failure, BAD_REQUEST, "config.pbtxt: %m");
	if (load->failure.status)
		load->config = DEFAULT_CONFIG;
	text_free(&text);
}

/* Returns whether the version has loaded, or the model still has another to serve. */
static bool load_version(const struct load *load, int64_t number, struct failure *failure)
{
	const struct config *config = &load->config;
	int64_t max_batch = config->max_batch >= 0 ? config->max_batch : server.options.batch;
	struct model *model = load->model;
	struct version *version =
		version_load(model->name, number, path_of_version(model, config, number).text,
			     max_batch, failure);
	bool is_served;

	if (version)
		log_line("%s: version %" PRId64 " is ready on %s, with batches of up to %" PRId64,
			 model->name, number, server.options.devices,
			 version->merges ? max_batch : 1);
	else
		log_line("%s: version %" PRId64 " is not loaded: %s", model->name, number,
			 failure->message);
	server_enter();
	/* A client may have unloaded the model meanwhile, and only a client may undo that. */
	if (version && (load->is_requested || !model->is_unloaded)) {
		version_release(model->serving);
		model->serving = version;
		model->is_unloaded = false;
	} else {
		version_release(version);
	}
	is_served = version || model->serving;
	server_leave();
	return is_served;
}

/* If the newest version fails and none is being served, older ones are tried in turn. */
static void load_newest(struct load *load)
{
	struct model *model = load->model;
	struct failure older;
	int64_t number;

	model->stamp = stamp_of(model, &load->config);
	number = newest_version(model, &load->config, INT64_MAX);
	if (!load->failure.status && number < 0)
		set_failure(&load->failure, BAD_REQUEST, "its folder has no VERSION/%s",
			    load->config.file);
	if (load->failure.status)
		log_line("%s: it is not loaded: %s", model->name, load->failure.message);
	else if (!load_version(load, number, &load->failure))
		do
			number = newest_version(model, &load->config, number);
		while (number >= 0 && !load_version(load, number, &older));
	server_enter();
	model->failure = load->failure;
	server_leave();
}

static bool refresh_models(void)
{
	json_t *names = repository_list();
	bool is_listed = names;
	struct model *model;

	for (size_t i = 0; i < json_array_size(names); i++)
		if (!find_model(json_string_value(json_array_get(names, i))))
			add_model(json_string_value(json_array_get(names, i)), NULL);
	json_decref(names);
	STAILQ_FOREACH(model, &server.models, link) {
		struct load load = { model, model->override };
		bool is_wanted;

		server_enter();
		is_wanted = !model->is_unloaded && !server.is_draining;
		server_leave();
		if (!is_wanted)
			continue;
		find_config(&load);
		if (stamp_of(model, &load.config) != model->stamp)
			load_newest(&load);
	}
	return is_listed;
}

static void load_for(struct request *request)
{
	const char *name = request->route.name;
	struct model *model = find_model(name);
	struct config override = DEFAULT_CONFIG;
	struct load load = { .is_requested = true };

	if (!read_load_request(&request->body.json, &override, &request->failure))
		return;
	if (!model && is_in_repository(name))
		model = add_model(name, NULL);
	if (!model) {
		set_failure(&request->failure, NOT_FOUND, "the repository has no model \"%s\"",
			    name);
		return;
	}
	load.model = model;
	load.config = override;
	find_config(&load);
	load_newest(&load);
	request->failure = load.failure;
	if (!load.failure.status)
		model->override = override;
}

static void *serve_loads(void *unused)
{
	lt_use_device("cpu");
	server_enter();
	while (!is_stopping) {
		struct request *request = TAILQ_FIRST(&loads);
		bool is_refresh = should_refresh && !request;

		if (request)
			TAILQ_REMOVE(&loads, request, link);
		should_refresh &= !is_refresh;
		is_loading = request || is_refresh;
		server_leave();
		if (request)
			load_for(request);
		else if (is_refresh)
			refresh_models();
		else
			sem_wait(&calls);
		server_enter();
		if (request)
			request_finish(request);
	}
	server_leave();
	return NULL;
}

void repository_refresh(void)
{
	should_refresh = true;
	sem_post(&calls);
}

void repository_load(struct request *request)
{
	TAILQ_INSERT_TAIL(&loads, request, link);
	sem_post(&calls);
}

bool repository_is_idle(void)
{
	return !is_loading;
}

void model_unload(struct model *model)
{
	version_release(model->serving);
	model->serving = NULL;
	model->is_unloaded = true;
	model->failure = (struct failure){ 0 };
}

static bool add_named_model(const char *argument)
{
	const char *equals = strchr(argument, '=');
	char name[NAME_MAX + 2];

	snprintf(name, sizeof(name), "%.*s", equals ? (int)(equals - argument) : 0, argument);
	if (equals && is_valid_name(name) && !find_model(name) && !is_in_repository(name))
		return add_model(name, equals + 1);
	log_line("--model is \"%s\", and must be NAME=FILE, with a NAME of its own that has no "
		 "slash",
		 argument);
	return false;
}

bool repository_start(void)
{
	struct model *model;

	STAILQ_INIT(&server.models);
	for (const char **argument = server.options.models; *argument; argument++)
		if (!add_named_model(*argument))
			return false;
	if (!refresh_models())
		return false;
	STAILQ_FOREACH(model, &server.models, link)
		if (model->path && !model->serving)
			return false;
	sem_init(&calls, 0, 0);
	errno = pthread_create(&loader, NULL, serve_loads, NULL);
	if (errno)
		log_line("the loader's thread: %m");
	return !errno;
}

void repository_stop(void)
{
	server_enter();
	is_stopping = true;
	server_leave();
	sem_post(&calls);
	pthread_join(loader, NULL);
}
