/* SPDX-License-Identifier: MIT */
/*
 * The models, and the thread that loads them. A new version is loaded and warmed beside the old
 * one, and takes its place under the lock. The requests that hold the old one finish on it.
 */
#include <dirent.h>
#include <errno.h>
#include <semaphore.h>
#include <stdio.h>
#include <sys/stat.h>

#include "config.h"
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
	model->batch_override = -1;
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

static struct path path_of_version(const struct model *model, int64_t number)
{
	struct path path;

	if (model->path) {
		snprintf(path.text, sizeof(path.text), "%s", model->path);
		return path;
	}
	snprintf(path.text, sizeof(path.text), "%" PRId64 "/model.onnx", number);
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

/* Returns the highest version below `limit` that has a model's file, or -1. */
static int64_t newest_version(const struct model *model, int64_t limit)
{
	int64_t newest = -1, number;
	struct stat file;
	DIR *folder;

	if (model->path)
		return limit > 1 ? 1 : -1;
	folder = opendir(path_in(model->name, "").text);
	for (const struct dirent *entry; folder && (entry = readdir(folder));)
		if (read_count(entry->d_name, &number) && number > newest && number < limit &&
		    !stat(path_of_version(model, number).text, &file))
			newest = number;
	if (folder)
		closedir(folder);
	return newest;
}

static void note_file(const char *path, int64_t facts[3])
{
	struct stat file;

	if (stat(path, &file))
		return;
	facts[0] = (int64_t)file.st_ino;
	facts[1] = file.st_size;
	facts[2] = file.st_ctim.tv_sec * SECOND + file.st_ctim.tv_nsec;
}

static struct stamp stamp_of(const struct model *model)
{
	struct stamp stamp = { newest_version(model, INT64_MAX) };

	note_file(path_of_version(model, stamp.number).text, stamp.facts[0]);
	if (!model->path)
		note_file(path_in(model->name, "config.pbtxt").text, stamp.facts[1]);
	return stamp;
}

static bool find_batch_size(const struct model *model, int64_t *max_batch, struct failure *failure)
{
	struct text text = { 0 };
	bool is_read = true;

	*max_batch = model->batch_override >= 0 ? model->batch_override : server.options.batch;
	if (model->path || model->batch_override >= 0)
		return true;
	if (text_add_file(&text, path_in(model->name, "config.pbtxt").text))
		is_read = read_config_text(text.data, max_batch, failure);
	else if (errno != ENOENT)
		is_read = invalid(failure, "config.pbtxt: %m");
	text_free(&text);
	return is_read;
}

/* Returns whether the model is served afterwards, be it by the version that it had. */
static bool load_version(struct model *model, int64_t number, struct failure *failure)
{
	struct version *version = NULL;
	int64_t max_batch;
	bool is_served;

	if (number < 0)
		set_failure(failure, BAD_REQUEST, "its folder has no VERSION/model.onnx");
	else if (find_batch_size(model, &max_batch, failure))
		version = version_load(model->name, number, path_of_version(model, number).text,
				       max_batch, failure);
	if (version)
		log_line("%s: version %" PRId64 " is ready on %s, with batches of up to %" PRId64,
			 model->name, number, server.options.devices,
			 version->merges ? max_batch : 1);
	else
		log_line("%s: version %" PRId64 " is not loaded: %s", model->name, MAX(number, 0),
			 failure->message);
	server_enter();
	if (version) {
		version_release(model->serving);
		model->serving = version;
		model->is_unloaded = false;
	}
	is_served = model->serving;
	server_leave();
	return is_served;
}

/* A model with nothing to serve falls back on older versions, as it would after a swap. */
static void load_newest(struct model *model, struct failure *failure)
{
	struct failure older;
	int64_t number;

	model->stamp = stamp_of(model);
	number = model->stamp.number;
	if (!load_version(model, number, failure))
		do
			number = newest_version(model, number);
		while (number >= 0 && !load_version(model, number, &older));
	server_enter();
	model->failure = *failure;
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
		struct stamp stamp = stamp_of(model);
		bool is_wanted;

		server_enter();
		is_wanted = !model->is_unloaded && !server.is_draining;
		server_leave();
		if (is_wanted && memcmp(&stamp, &model->stamp, sizeof(stamp)))
			load_newest(model, &(struct failure){ 0 });
	}
	return is_listed;
}

static void load_for(struct request *request)
{
	const char *name = request->route.name;
	struct model *model = find_model(name);
	int64_t max_batch = -1;

	if (!read_load_request(&request->body.json, &max_batch, &request->failure))
		return;
	if (!model && is_in_repository(name))
		model = add_model(name, NULL);
	if (!model) {
		set_failure(&request->failure, NOT_FOUND, "the repository has no model \"%s\"",
			    name);
		return;
	}
	model->batch_override = max_batch;
	load_newest(model, &request->failure);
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
